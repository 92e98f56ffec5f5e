//! `attach --cgroup`.

use std::fs::{self, File};
use std::path::Path;

use nix::sys::signal::Signal;
use sampcov::recording::Recording;

use crate::guest::set_sysctl;
use crate::support::{Build, Running, SAMPCOV, Sandbox, wait_until};

pub fn processes_that_join_a_cgroup_are_sampled_until_it_is_removed() {
    set_sysctl("perf_event_paranoid", 2);
    let (sandbox, program) = (Sandbox::unprivileged(), Build::new("split.c").finish());
    let (group, below) = (Path::new("/sys/fs/cgroup/pod"), Path::new("/sys/fs/cgroup/pod/exec"));
    fs::create_dir_all(below).unwrap();
    let outsider = sandbox.spawn(&program, &[]);
    outsider.signal(Signal::SIGSTOP);

    let mut command = sandbox.command(SAMPCOV);
    command.args("attach --cgroup /pod --no-probes --rotate 1s -o day.sampcov".split(' '));
    let mut sampcov = Running::start(command.stderr(File::create(sandbox.path("log")).unwrap()));
    let mut number = 1;
    // The cgroup is empty before each of them.
    for directory in [group, below] {
        let joiner = sandbox.spawn(&program, &[]);
        fs::write(directory.join("cgroup.procs"), joiner.pid().to_string()).unwrap();
        wait_until("the process that joined is sampled", || {
            assert!(sampcov.is_alive(), "{}", sandbox.read("log"));
            if !sandbox.path(format!("day.{}.sampcov", number + 2)).exists() {
                return false;
            }
            number += 1;
            let period = Recording::open(&sandbox.path(format!("day.{number}.sampcov"))).unwrap();
            let run = &period.runs[0];
            assert!(run.threads.iter().all(|thread| thread.pid != outsider.pid()));
            run.samples.keys().any(|key| run.threads[key.thread.0 as usize].pid == joiner.pid())
        });
    }
    [below, group].iter().for_each(|directory| fs::remove_dir(directory).unwrap());
    assert!(sampcov.wait().success(), "{}", sandbox.read("log"));
}
