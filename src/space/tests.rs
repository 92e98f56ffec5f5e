use std::fs;
use std::io::Write;
use std::os::unix::fs::MetadataExt;

use procfs::process::{MMPermissions, MMapPath};

use super::*;

/// Above the kernel's limit, so it stands for a process that has exited.
const GONE: i32 = 1 << 23;

fn own_pid() -> i32 {
    std::process::id() as i32
}

fn main_thread(pid: i32) -> Task {
    Task { pid, tid: pid }
}

fn here() -> RuntimeAddress {
    RuntimeAddress(here as *const () as u64)
}

fn in_libc() -> RuntimeAddress {
    RuntimeAddress(libc::getpid as *const () as u64)
}

fn own_mappings() -> impl Iterator<Item = Mapping> {
    let maps = procfs::process::Process::myself().unwrap().maps().unwrap();
    maps.into_iter().filter(|map| map.perms.contains(MMPermissions::EXECUTE)).map(|map| Mapping {
        range: RuntimeAddress(map.address.0)..RuntimeAddress(map.address.1),
        offset: FileOffset(map.offset),
        path: match map.pathname {
            MMapPath::Path(path) => path,
            MMapPath::Vdso => "[vdso]".into(),
            _ => PathBuf::new(),
        },
        device: libc::makedev(map.dev.0 as u32, map.dev.1 as u32),
        inode: map.inode,
    })
}

fn mapping_of(address: RuntimeAddress) -> Mapping {
    own_mappings().find(|mapping| mapping.range.contains(&address)).unwrap()
}

fn own_space() -> Spaces {
    let mut spaces = Spaces::default();
    spaces.apply(&Event::Named { task: main_thread(own_pid()), name: "test".into() });
    for mapping in own_mappings() {
        spaces.apply(&Event::Mapped { pid: own_pid(), mapping });
    }
    spaces
}

fn fork(spaces: &mut Spaces, child: Task) {
    spaces.apply(&Event::Forked { parent: main_thread(own_pid()), child });
}

#[test]
fn addresses_convert_both_ways() {
    let spaces = own_space();
    for (address, is_program) in [(here(), true), (in_libc(), false)] {
        let (module, in_file) = spaces.resolve(own_pid(), address).unwrap();
        let loaded = spaces.module(module);
        assert_eq!((loaded.is_program, &loaded.root), (is_program, &None));
        assert_eq!(loaded.binary.symbols().at(in_file).unwrap().range.start, in_file);
        assert_eq!(spaces.runtime_address(own_pid(), module, in_file), Some(address));
    }
    let vdso = own_mappings().find(|mapping| mapping.path == Path::new("[vdso]")).unwrap();
    let (module, _) = spaces.resolve(own_pid(), vdso.range.start + 0x800).unwrap();
    assert_eq!(spaces.module(module).path, "[vdso]");
    assert_eq!(spaces.notices(), []);
}

#[test]
fn a_remap_replaces_only_what_it_covers_and_only_in_that_process() {
    let mut spaces = own_space();
    fork(&mut spaces, main_thread(GONE));
    let range = here()..here() + 1;
    let mapping = Mapping { range, offset: FileOffset(0), path: "".into(), device: 0, inode: 0 };
    spaces.apply(&Event::Mapped { pid: GONE, mapping });

    let (module, address) = spaces.resolve(own_pid(), here()).unwrap();
    assert_eq!(spaces.resolve(GONE, here()), None);
    assert!(spaces.is_executable(GONE, here()));
    assert_eq!(spaces.resolve(GONE, here() + 1), Some((module, address + 1)));
    assert_eq!(spaces.resolve(GONE, here() - 1), Some((module, address - 1)));

    spaces.apply(&Event::Executed { pid: GONE });
    assert_eq!(spaces.resolve(GONE, here() + 1), None);
}

#[test]
fn of_two_loads_of_a_library_the_later_gets_the_probes() {
    let mut spaces = own_space();
    let (module, address) = spaces.resolve(own_pid(), in_libc()).unwrap();
    for below in [2 << 32, 1 << 32, 3 << 32] {
        let first = mapping_of(in_libc());
        let range = first.range.start - below..first.range.end - below;
        spaces.apply(&Event::Mapped { pid: own_pid(), mapping: Mapping { range, ..first } });
        assert_eq!(spaces.runtime_address(own_pid(), module, address), Some(in_libc() - below));
    }
}

#[test]
fn an_exited_process_gets_its_files_by_name_and_each_build_once() {
    let mut spaces = Spaces::default();
    let mut run = |pid| {
        spaces.apply(&Event::Executed { pid });
        [here(), in_libc()].map(|at| spaces.apply(&Event::Mapped { pid, mapping: mapping_of(at) }))
    };
    assert_eq!(run(GONE), [Some(ModuleIndex(0)), Some(ModuleIndex(1))]);
    assert_eq!(run(GONE + 1), [None, None]);
    assert!(spaces.module(ModuleIndex(0)).is_program);
    assert!(!spaces.module(ModuleIndex(1)).is_program);
}

#[test]
fn a_replaced_file_is_never_taken_for_the_mapped_one() {
    let directory = tempfile::tempdir().unwrap();
    let [path, update] = ["lib.so", "new.so"].map(|name| directory.path().join(name));
    let libc = mapping_of(in_libc());
    fs::copy(&libc.path, &path).unwrap();
    fs::copy(&libc.path, &update).unwrap();
    let old = fs::metadata(&path).unwrap();
    fs::rename(&update, &path).unwrap();

    let mut spaces = Spaces::default();
    let mapping = Mapping { path, device: old.dev(), inode: old.ino(), ..libc };
    assert_eq!(spaces.apply(&Event::Mapped { pid: GONE, mapping }), None);
    assert!(spaces.notices()[0].problem.contains("lib.so is deleted, replaced"));
}

#[test]
fn a_file_explains_only_the_samples_since_it_was_written() {
    let directory = tempfile::tempdir().unwrap();
    let (path, libc) = (directory.path().join("lib.so"), mapping_of(in_libc()));
    fs::write(&path, "another build").unwrap();
    let (file, before) = (fs::metadata(&path).unwrap(), crate::os::clock::now());
    fs::copy(&libc.path, &path).unwrap();

    let mut spaces = Spaces::default();
    let mapping = Mapping { path, device: file.dev(), inode: file.ino(), ..libc };
    spaces.apply(&Event::Mapped { pid: GONE, mapping });
    let much_later = crate::os::clock::now() + 2_000_000_000;
    assert!(spaces.resolve_at(GONE, in_libc(), much_later).is_some());
    assert_eq!(spaces.notices(), []);
    assert_eq!(spaces.resolve_at(GONE, in_libc(), before), None);
    assert!(spaces.notices()[0].problem.contains("lib.so were written or replaced"));
}

#[test]
fn a_binary_that_no_process_uses_is_released_and_can_be_read_again() {
    let mut spaces = own_space();
    let (module, address) = spaces.resolve(own_pid(), in_libc()).unwrap();
    let code = spaces.module(module).binary.bytes_at(address).to_vec();
    assert_eq!(spaces.release_unused(), []);
    spaces.apply(&Event::Exited(main_thread(own_pid())));
    assert!(spaces.release_unused().contains(&module));
    assert!(spaces.module(module).binary.bytes_at(address) == code);
}

#[test]
fn an_image_from_memory_is_the_same_build() {
    let spaces = own_space();
    let (module, address) = spaces.resolve(own_pid(), in_libc()).unwrap();
    let file = &spaces.module(module).binary;
    let image = memory::Image::find(Path::new("/proc/self"), &mapping_of(in_libc())).unwrap();
    let image =
        crate::binary::Binary::from_bytes(image.read().unwrap(), Path::new("libc")).unwrap();
    assert_eq!(image.id(), file.id());
    assert!(image.bytes_at(address) == file.bytes_at(address));
}

#[test]
fn a_process_is_kept_until_its_last_thread_exits_and_no_longer() {
    let mut spaces = own_space();
    fork(&mut spaces, Task { pid: own_pid(), tid: GONE });
    spaces.apply(&Event::Exited(main_thread(own_pid())));
    for pid in GONE + 1..GONE + 1000 {
        fork(&mut spaces, main_thread(pid));
        spaces.apply(&Event::Exited(main_thread(pid)));
    }
    assert_eq!(spaces.processes.len(), 1 + REMEMBERED_EXITS);
    assert!(spaces.resolve(own_pid(), here()).is_some());
}

#[test]
fn jit_names_follow_a_growing_file() {
    let mut map = tempfile::Builder::new()
        .prefix(&format!("perf-{}.map", own_pid()))
        .rand_bytes(0)
        .tempfile_in("/tmp")
        .unwrap();
    let mut spaces = own_space();
    let mut name = |address| spaces.name_outside(own_pid(), RuntimeAddress(address)).to_string();
    write!(map, "1000 20 JS:*main app.js\r\nnonsense\n5 0 empty\n0x1010 0x20 ha").unwrap();
    assert_eq!(name(0x101f), "JS:*main app.js");
    assert_eq!(name(0x1020), "[unknown]");
    writeln!(map, "lf").unwrap();
    assert_eq!([name(0x1020), name(0x101f), name(0x100f)], ["half", "half", "JS:*main app.js"]);
}
