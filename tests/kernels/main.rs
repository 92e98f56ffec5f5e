//! Tests on Debian's kernels, each booted once in QEMU under software emulation.
//!
//! To add a check, write a function like a live test, and name it in `checks!` below. It runs as
//! root in the guest, and may change sysctls, cgroups and CPUs. Its targets go in `TARGETS`.

mod cgroups;
mod exact;
mod guest;
mod permissions;
mod sampling;
mod slowdown;
mod soak;
#[path = "../live/support/mod.rs"]
mod support;

/// Guests have no compiler, so these are built beforehand, with the default flags.
const TARGETS: &[&str] = &["split.c", "orders.c", "no_perf.c", "once.c", "sprawl.c"];

/// The checks for every kernel, with those for one kernel among them.
macro_rules! checks {
    ($($extra:path),*) => {
        checks!(@named
            sampling::an_ordinary_user_gets_samples_from_the_last_cpu,
            sampling::a_probe_catches_code_that_takes_no_time,
            sampling::a_cpu_that_comes_online_is_sampled,
            cgroups::processes_that_join_a_cgroup_are_sampled_until_it_is_removed,
            permissions::above_paranoid_2_perf_needs_cap_sys_admin,
            exact::an_ordinary_user_can_trace_a_command_under_yama,
            $($extra,)*
            // Yama's highest level lasts until the next boot, so this comes last.
            permissions::each_level_of_yama_is_explained,
        )
    };
    (@named $($check:path,)*) => {
        &[$((stringify!($check), $check)),*]
    };
}

#[test]
fn linux_6_1() {
    guest::run("6.1", guest::CPUS, TARGETS, checks!(exact::attach_names_the_kernel_that_it_needs));
}

#[test]
fn linux_6_12() {
    guest::run("6.12", guest::CPUS, TARGETS, checks!(exact::uprobes_find_code_that_runs_once));
}

#[test]
#[ignore = "a benchmark"]
fn slowdown_on_linux_6_12() {
    // The guest's CPUs take turns, and a thread is charged for the turns of the others.
    let cpus = 1;
    guest::run(
        "6.12",
        cpus,
        TARGETS,
        checks!(@named slowdown::print_the_measured_and_the_reported_cost,),
    );
}

#[test]
#[ignore = "a benchmark of 30 minutes"]
fn soak_on_linux_6_12() {
    guest::run("6.12", 2, &[], checks!(@named soak::print_memory_descriptors_and_disk_use,));
}
