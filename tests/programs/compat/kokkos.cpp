// Kernels, regions, sections and events of real Kokkos.

#include <Kokkos_Core.hpp>
#include <cstdio>

int main(int argc, char **argv) {
    const Kokkos::ScopeGuard kokkos(argc, argv);
    const Kokkos::View<double *> values("values", 100);
    uint32_t section = 0;
    double sum = 0;
    Kokkos::Profiling::createProfileSection("section", &section);
    for (int step = 0; step < 6; ++step) {
        Kokkos::Profiling::pushRegion("step");
        Kokkos::Profiling::startSection(section);
        Kokkos::parallel_for("fill", 100, [=](int i) { values(i) = i; });
        Kokkos::parallel_reduce("sum", 100, [=](int i, double &total) { total += values(i); }, sum);
        Kokkos::Profiling::stopSection(section);
        Kokkos::parallel_scan("prefix", 100, [=](int i, double &total, bool) { total += values(i); });
        Kokkos::Profiling::markEvent("event");
        Kokkos::Profiling::popRegion();
    }
    Kokkos::Profiling::destroyProfileSection(section);
    std::printf("%g\n", sum);
}
