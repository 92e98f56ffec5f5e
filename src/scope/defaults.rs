//! Tells the user's own code from that of the system, of toolchains and of packages, by its path.

use crate::recording::Module;

const SYSTEM_MODULES: &[&str] = &["/bin/", "/sbin/", "/lib/", "/lib32/", "/lib64/", "/libexec/"];

const SYSTEM_SOURCES: &[&str] = &[
    "/usr/include/",
    "/usr/local/include/",
    "/usr/lib/",
    "/usr/lib64/",
    "/usr/local/go/",
    "/usr/src/rustc-",
    "/rustc/",
    "/rust/deps/",
    "/opt/rh/",
];

/// Anywhere in the path of a module or of a source.
const PACKAGES: &[&str] = &[
    "/.rustup/",
    "/rustup/toolchains/",
    "/lib/rustlib/",
    "/registry/src/",
    "cargo/git/checkouts/",
    "/lib/gcc/",
    "/lib/clang/",
    "/include/c++/",
    "/libgcc/",
    "/libstdc++-v3/",
    "/compiler-rt/lib/",
    "/sysdeps/x86",
    "/go/pkg/mod/",
    "/.conan/",
    "/.conan2/",
    "/vcpkg_installed/",
    "/vcpkg/buildtrees/",
    "/site-packages/",
    "/dist-packages/",
    "/lib-dynload/",
    "/node_modules/",
];

/// Runtimes that are a system library wherever they are installed.
const RUNTIMES: &[&str] = &[
    "ld-linux",
    "ld-musl",
    "libc.so",
    "libm.so",
    "libdl.so",
    "librt.so",
    "libpthread.so",
    "libgcc_s.so",
    "libstdc++.so",
    "libc++.so",
    "libc++abi.so",
    "libgomp.so",
    "libstd-",
];

/// Programs that are mostly run in order to start another.
const WRAPPERS: &[&str] = &[
    "sh", "bash", "dash", "zsh", "busybox", "env", "nice", "nohup", "setsid", "stdbuf", "taskset",
    "time", "timeout", "xargs", "make", "gmake", "ninja", "ctest", "cargo", "rustup",
];

/// What a build runs on the way to the user's program. A name may also have a target before it and
/// a version after it, as in `x86_64-linux-gnu-gcc-12`.
const BUILD_TOOLS: &[&str] = &[
    "rustc", "rustdoc", "gcc", "g++", "cc1", "cc1plus", "clang", "as", "collect2", "ld", "lld",
    "mold", "build",
];

/// How likely a program is to be the one that the user asks about. The likelier is greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Wrapper,
    BuildTool,
    System,
    Own,
}

pub fn role(program: &Module) -> Role {
    let mut words = program.name().split(['-', '.']);
    match is_system_module(&program.path) {
        true if WRAPPERS.contains(&program.name()) => Role::Wrapper,
        true if words.any(|word| BUILD_TOOLS.contains(&word)) => Role::BuildTool,
        true => Role::System,
        false => Role::Own,
    }
}

pub fn is_system_module(path: &str) -> bool {
    // The vDSO has a name in brackets for a path.
    let Some((directory, name)) = path.rsplit_once('/') else { return true };
    let below_usr = path.strip_prefix("/usr").unwrap_or(path);
    let is_cargo = directory.ends_with("cargo/bin")
        && (name.starts_with("cargo") || matches!(name, "rustup" | "rustc" | "rustdoc"));
    SYSTEM_MODULES.iter().any(|prefix| below_usr.starts_with(prefix))
        || RUNTIMES.iter().any(|prefix| name.starts_with(prefix))
        || is_cargo
        || name.starts_with("build-script-")
        || is_packaged(path)
}

pub fn is_system_source(path: &str) -> bool {
    SYSTEM_SOURCES.iter().any(|prefix| path.starts_with(prefix)) || is_packaged(path)
}

fn is_packaged(path: &str) -> bool {
    PACKAGES.iter().any(|part| path.contains(part))
}
