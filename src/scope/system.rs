//! Tells the user's own programs and libraries from those of the system, by their paths.

use super::origin::{self, Origin};
use crate::recording::Module;

/// Below the root or `/usr`.
const SYSTEM_DIRECTORIES: &[&str] =
    &["/bin/", "/sbin/", "/lib/", "/lib32/", "/lib64/", "/libexec/"];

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
    "time", "timeout", "xargs", "make", "gmake", "ninja", "ctest", "cargo", "rustup", "go",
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

/// The systems that a set of modules comes from: this one, and each chroot or container.
pub struct Systems<'a> {
    roots: Vec<&'a str>,
}

impl<'a> Systems<'a> {
    /// A directory with a C library or a loader of its own is the root of a system.
    pub fn of(modules: &'a [Module]) -> Self {
        let is_core = |module: &&Module| {
            let name = module.name();
            ["ld-linux", "ld-musl", "libc.so", "libc-2."].iter().any(|core| name.starts_with(core))
        };
        let root = |module: &'a Module| {
            let end = ["/lib/", "/lib64/"].iter().filter_map(|lib| module.path.rfind(lib)).max()?;
            let root = &module.path[..end];
            Some(root.strip_suffix("/usr").unwrap_or(root))
        };
        let mut roots: Vec<&str> = modules.iter().filter(is_core).filter_map(root).collect();
        roots.push("");
        roots.sort_unstable();
        roots.dedup();
        Self { roots }
    }

    pub fn owns(&self, module: &Module) -> bool {
        let inside = self.roots.iter().filter_map(|root| module.path.strip_prefix(root));
        inside.into_iter().any(is_system_module)
    }

    /// Whether it is a shell, a compiler or the like.
    pub fn is_tool(&self, program: &Module) -> bool {
        self.role(program) <= Role::BuildTool
    }

    pub(super) fn role(&self, program: &Module) -> Role {
        let mut words = program.name().split(['-', '.']);
        let is_go_tool = program.path.contains("/pkg/tool/");
        match self.owns(program) {
            true if WRAPPERS.contains(&program.name()) => Role::Wrapper,
            true if is_go_tool || words.any(|word| BUILD_TOOLS.contains(&word)) => Role::BuildTool,
            true => Role::System,
            false => Role::Own,
        }
    }
}

/// For a path as seen from the root of its own system.
pub fn is_system_module(path: &str) -> bool {
    // The vDSO has a name in brackets for a path.
    let Some((directory, name)) = path.rsplit_once('/') else { return true };
    let below_usr = path.strip_prefix("/usr").unwrap_or(path);
    let is_cargo = directory.ends_with("cargo/bin")
        && (name.starts_with("cargo") || matches!(name, "rustup" | "rustc" | "rustdoc"));
    SYSTEM_DIRECTORIES.iter().any(|prefix| below_usr.starts_with(prefix))
        || RUNTIMES.iter().any(|prefix| name.starts_with(prefix))
        || is_cargo
        || path.starts_with("/usr/local/go/")
        || name.starts_with("build-script-")
        || origin::of_directory(path) != Origin::Own
}

/// Whether it is named and placed as an installed library is, such as `/opt/db/lib/libssl.so.3`.
pub fn is_installed_library(module: &Module) -> bool {
    let is_lib = |part: &str| matches!(part, "lib" | "lib64") || part.ends_with(".libs");
    !module.is_program && module.name().contains(".so.") && module.path.split('/').any(is_lib)
}
