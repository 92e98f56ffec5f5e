//! Files that are foreign, or that change while they are in use.

use std::fs;
use std::path::Path;

use sampcov::binary::{Binary, Error, Locator};

use super::forms::{deploy, find_deployed};
use super::{debug_info, describe, shell, statements};
use crate::support::Build;

#[test]
fn each_kind_of_foreign_file_has_its_own_error() {
    let good = fs::read(Build::new("demo.c").finish().path).unwrap();
    let open = |bytes: &[u8]| Binary::from_bytes(bytes.into(), Path::new("app")).err().unwrap();
    let (class, byte_order, machine) = (4, 5, 18);
    for (offset, value) in [(class, 1), (byte_order, 2), (machine, 183)] {
        let mut foreign = good.clone();
        foreign[offset] = value;
        assert!(matches!(open(&foreign), Error::Architecture { .. }));
    }
    assert!(matches!(open(b"#!/bin/sh\necho this is a script\n"), Error::NotElf { .. }));
    assert!(matches!(open(b""), Error::NotElf { .. }));
    assert!(matches!(open(&good[..good.len() / 2]), Error::Damaged { .. }));
}

#[test]
fn a_file_that_is_deleted_or_replaced_stays_readable() {
    let program = Build::new("demo.c").finish();
    for change in ["rm bin/app", "echo other > new; mv new bin/app"] {
        let sandbox = deploy(&program, "");
        let debug = find_deployed(&sandbox);
        shell(&sandbox, change);
        assert_eq!(describe(&debug, &program), describe(&debug_info(&program.path), &program));
        assert_eq!(debug.notices(), []);
    }
}

#[test]
fn a_file_that_is_truncated_or_overwritten_gives_no_wrong_answer() {
    let program = Build::new("shapes.cpp").finish();
    let (address, _) = statements(&debug_info(&program.path), &program)[0];
    let keeping_size_and_date = "touch -r bin/app date; tr a b < bin/app > new; cat new > bin/app
                                 touch -r date bin/app";
    for change in [
        "truncate -s 0 bin/app",
        "printf x | dd of=bin/app bs=1 seek=30000 conv=notrunc",
        keeping_size_and_date,
    ] {
        let sandbox = deploy(&program, "");
        let debug = find_deployed(&sandbox);
        assert!(debug.has_lines());
        shell(&sandbox, change);
        assert_eq!(debug.rows().rows, [], "{change}");
        assert_eq!(Locator::new(debug.clone()).locate(address)[0].source, None);
        assert!(debug.binary().bytes_at(address).is_empty() && !debug.binary().is_intact());
        let notices = debug.notices();
        assert!(notices.len() == 1 && notices[0].problem.contains("changed"), "{notices:?}");
    }
}

#[test]
fn a_new_debug_file_stays_readable_whatever_becomes_of_it() {
    let program = Build::new("shapes.cpp").finish();
    for change in ["truncate -s 5000 bin/app.debug", "rm bin/app.debug"] {
        let sandbox = deploy(&program, "detach bin/app.debug");
        let debug = find_deployed(&sandbox);
        shell(&sandbox, change);
        assert_eq!(debug.rows(), debug_info(&program.path).rows(), "{change}");
    }
}
