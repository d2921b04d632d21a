# JAX learns of finished work from the device's calls to the host.
# variants: line host
# launcher: python3
# kernel(line): TARGET
# coz: no
# pairs: 11
# run: 0.06
# start-up: 60
from measuring import ON_GPU, SIDE, Step, remaining, run, skip, skip_if_missing

with skip_if_missing():
    import jax
    import jax.numpy as jnp


@jax.jit
def layer(values: jax.Array, weights: jax.Array) -> jax.Array:
    # By default a GPU rounds the factors, and the product is hardly longer than its launch.
    return jnp.tanh(jnp.matmul(values, weights, precision="highest"))


def matrix() -> jax.Array:
    return jax.random.normal(jax.random.key(0), (SIDE, SIDE))


def launch_layers(values: jax.Array, weights: jax.Array) -> jax.Array:
    for _ in range(8):
        values = layer(values, weights)
    return values


def line() -> Step:
    weights = matrix()

    def step() -> object:
        values = weights
        for _ in range(remaining(8)):
            values = layer(values, weights)  # TARGET(line)
        return launch_layers(values, weights).block_until_ready()

    return step


def host() -> Step:
    """Host code runs beside the device, and its speedup stops paying once it is the shorter."""
    weights = matrix()

    def step() -> object:
        values = launch_layers(weights, weights)
        sum(range(remaining(300_000)))  # TARGET(host)
        return values.block_until_ready()

    return step


if __name__ == "__main__":
    if ON_GPU and jax.default_backend() != "gpu":
        skip(f"JAX {jax.__version__} finds no GPU")
    run({"line": line, "host": host})
