//! Boots a kernel in QEMU, and runs this same test program inside it.
//!
//! Files keep their paths in the guest, so the live tests' `Sandbox` and `Build` work there too.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant, SystemTime};
use std::{env, panic, thread};

use crate::support::{Build, Outcome, Running, SAMPCOV, Sandbox, skip};

pub const CPUS: u32 = 8;
/// Only a hung guest prints nothing for this long.
const PATIENCE: Duration = Duration::from_secs(900);
/// On the guest's command line. Checks change the whole system, so they never run without it.
const MARKER: &str = "sampcov_test_guest";
/// The parameters after the first three keep a guest that gets little CPU time from giving up.
const KERNEL_PARAMETERS: &str = "console=ttyS0 quiet panic=-1 no_timer_check nowatchdog \
    rcupdate.rcu_cpu_stall_suppress=1 cryptomgr.notests mitigations=off";
/// Programs of this machine that checks may call, besides BusyBox's.
const TOOLS: [&str; 6] = ["env", "install", "prlimit", "setpriv", "taskset", "unshare"];
const PASSED: &str = "every check has passed";

/// A check and its name.
pub type Check = (&'static str, fn());

/// On the host, boots Linux `series` with these programs of `targets/`. The calling test then runs
/// again in the guest, where this runs the checks as root, in order.
pub fn run(series: &str, cpus: u32, targets: &[&str], checks: &[Check]) {
    if fs::read_to_string("/proc/cmdline").unwrap().contains(MARKER) {
        return run_checks(checks);
    }
    let kernel = Path::new(env!("CARGO_MANIFEST_DIR")).join("target/kernels").join(series);
    if !kernel.exists() {
        return skip(&format!("Linux {series} is missing; .ci/install fetches it on Debian 12"));
    }
    let sandbox = Sandbox::new();
    pack_initramfs(&sandbox, targets);
    let console = boot(&sandbox, &kernel, cpus);
    println!("{console}");
    assert!(console.contains(PASSED), "a check failed on Linux {series}; its console is above");
}

fn run_checks(checks: &[Check]) {
    let mut failed = Vec::new();
    for &(name, check) in checks {
        let start = Instant::now();
        let has_passed = panic::catch_unwind(check).is_ok();
        let name = name.replace(' ', "");
        let verdict = if has_passed { "ok" } else { "FAILED" };
        println!("{name}: {verdict} after {:.1?}", start.elapsed());
        failed.extend((!has_passed).then_some(name));
    }
    assert!(failed.is_empty(), "{failed:?} failed");
    println!("{PASSED}");
}

/// Returns what the guest printed.
fn boot(sandbox: &Sandbox, kernel: &Path, cpus: u32) -> String {
    let mut command = sandbox.command("qemu-system-x86_64");
    // With a thread for each CPU, QEMU can run stale code while the kernel patches itself, which
    // the first perf event has it do. The guest then panics.
    command.args([
        "-accel",
        "tcg,thread=single",
        "-cpu",
        "max",
        "-m",
        "1G",
        "-smp",
        &cpus.to_string(),
    ]);
    command.args(["-nodefaults", "-display", "none", "-no-reboot", "-serial", "file:console"]);
    command.args(["-initrd", "initramfs", "-append", &format!("{KERNEL_PARAMETERS} {MARKER}")]);
    let mut qemu = Running::start(command.arg("-kernel").arg(kernel));
    let started = SystemTime::now();
    let last_output = || sandbox.path("console").metadata().and_then(|it| it.modified());
    let silence = || last_output().unwrap_or(started).elapsed().unwrap_or_default();
    while qemu.is_alive() && silence() < PATIENCE {
        thread::sleep(Duration::from_millis(50));
    }
    String::from_utf8_lossy(&fs::read(sandbox.path("console")).unwrap()).into_owned()
}

fn pack_initramfs(sandbox: &Sandbox, targets: &[&str]) {
    let root = sandbox.path("root");
    let inside = |path: &Path| {
        let copy = root.join(path.strip_prefix("/").unwrap());
        fs::create_dir_all(copy.parent().unwrap()).unwrap();
        copy
    };
    let copy = |file: &Path, to: &Path| {
        fs::copy(file, inside(to)).unwrap();
        let modified = fs::metadata(file).unwrap().modified().unwrap();
        File::open(inside(to)).unwrap().set_modified(modified).unwrap();
    };

    let this_test = env::current_exe().unwrap();
    let mut programs = vec![this_test.clone(), SAMPCOV.into()];
    for program in &programs {
        Outcome::of(Command::new("strip").arg(program).arg("-o").arg(inside(program))).success();
    }
    for tool in TOOLS.into_iter().chain(["busybox"]) {
        let path = find_in_path(tool);
        copy(&path, &Path::new("/bin").join(tool));
        programs.push(path);
    }
    for target in targets {
        // With its source and the mark of a finished build, the guest needs no compiler.
        let program = Build::new(target).finish();
        let (done, header) =
            (program.path.with_file_name("done"), program.source.with_file_name("target.h"));
        for file in [&program.path, &program.source, &done, &header] {
            copy(file, file);
        }
        programs.push(program.path);
    }
    for library in programs.iter().flat_map(|it| libraries(it)).collect::<BTreeSet<_>>() {
        copy(&library, &library);
    }

    let test_name = thread::current().name().unwrap().to_owned();
    let init = format!(
        "#!/bin/busybox sh
        /bin/busybox mkdir -p /proc /sys /tmp /busybox
        /bin/busybox mount -t proc proc /proc
        /bin/busybox --install -s /busybox
        export PATH=/bin:/busybox CI=true
        mount -t sysfs sysfs /sys
        mount -t cgroup2 cgroup2 /sys/fs/cgroup
        mount -t devtmpfs devtmpfs /dev
        chmod 1777 /tmp
        /bin/env '{}' --exact {test_name} --include-ignored --nocapture
        reboot -f",
        this_test.display()
    );
    fs::write(root.join("init"), init).unwrap();
    fs::set_permissions(root.join("init"), PermissionsExt::from_mode(0o755)).unwrap();
    let pack = "chmod -R a+rX . && find . -print0 | cpio --create --null --format=newc --owner=0:0";
    let archive = File::create(sandbox.path("initramfs")).unwrap();
    Outcome::of(Command::new("sh").args(["-c", pack]).current_dir(&root).stdout(archive)).success();
}

fn find_in_path(tool: &str) -> PathBuf {
    let directories = env::var_os("PATH").unwrap();
    let found = env::split_paths(&directories).map(|it| it.join(tool)).find(|it| it.is_file());
    found.unwrap_or_else(|| panic!("{tool} is missing; .ci/install has it"))
}

/// The shared libraries that a program needs, and its loader.
fn libraries(program: &Path) -> Vec<PathBuf> {
    let listing = Outcome::of(Command::new("ldd").arg(program)).stdout;
    listing.split_whitespace().filter(|word| word.starts_with('/')).map(PathBuf::from).collect()
}

/// Sets a number under `/proc/sys/kernel`. Each check sets what it depends on.
pub fn set_sysctl(name: &str, value: i32) {
    fs::write(format!("/proc/sys/kernel/{name}"), value.to_string()).unwrap();
}
