"""A docstring, which must stay the first statement."""

import multiprocessing
import sys

import shapes


def step():
    """So must this one."""
    return 1


def work(count):
    for _ in range(count):
        step()


if __name__ == "__main__":
    work(10)
    for method in "fork", "spawn", "forkserver":
        child = multiprocessing.get_context(method).Process(target=work, args=(100,))
        child.start()
        child.join()
    for turn in range(7):  # noqa: B007
        shapes.Square().area()  # at the top level
    print(__doc__, step.__doc__, __file__, sorted(globals()), sys.argv, turn)
    if sys.argv[1:]:
        raise eval(sys.argv[1])
