//! A benchmark: what sampcov holds while it follows a cgroup whose processes come and go.

use std::collections::VecDeque;
use std::fs;
use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use sampcov::os::process;

use crate::guest::set_sysctl;
use crate::support::{Running, SAMPCOV, Sandbox};

const PROCESSES: usize = 200;
const MINUTES: u64 = 30;
/// The time after which the oldest process is replaced.
const TURNOVER: Duration = Duration::from_millis(500);
/// Each process joins the cgroup from outside, as under `docker exec`, works and then waits.
const MEMBER: &str = "echo $$ > /sys/fs/cgroup/soak/cgroup.procs; sleep 1
    i=0; while [ $i -lt 1000 ]; do i=$((i + 1)); done; read line";

pub fn print_memory_descriptors_and_disk_use() {
    set_sysctl("perf_event_paranoid", 2);
    let sandbox = Sandbox::new();
    fs::create_dir("/sys/fs/cgroup/soak").unwrap();
    let start_member = || Running::start(sandbox.command("sh").args(["-c", MEMBER]));
    let mut members = VecDeque::from_iter((0..PROCESSES).map(|_| start_member()));
    let arguments = "attach --cgroup /soak --no-tui --rotate 30s --keep 4 -o day.sampcov";
    let mut sampcov = Running::start(sandbox.command(SAMPCOV).args(arguments.split(' ')));

    let (start, mut replaced) = (Instant::now(), 0);
    for minute in (5..=MINUTES).step_by(5) {
        while start.elapsed().as_secs() < minute * 60 {
            members.pop_front();
            members.push_back(start_member());
            replaced += 1;
            sleep(TURNOVER);
        }
        assert!(sampcov.is_alive());
        let memory = process::status_field(sampcov.pid(), "VmRSS").unwrap();
        let descriptors = file_sizes(format!("/proc/{}/fd", sampcov.pid())).len();
        let disk: u64 = file_sizes(sandbox.path(".")).iter().sum();
        println!(
            "minute {minute}: {replaced} processes replaced; memory {memory}, \
             {descriptors} descriptors, {disk} bytes on disk"
        );
    }
    sampcov.signal(Signal::SIGINT);
    assert!(sampcov.wait().success());
    println!("{}", sampcov.read_line());
}

fn file_sizes(directory: impl AsRef<Path>) -> Vec<u64> {
    let files = fs::read_dir(directory).unwrap().flatten();
    files.filter_map(|file| Some(file.metadata().ok()?.len())).collect()
}
