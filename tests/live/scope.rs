//! Which process and which code are meant: names, the default scope, and the patch gate on real Git.

use std::fs;

use sampcov::os::process;

use crate::support::{Build, Outcome, Running, SAMPCOV, Sandbox};

#[test]
fn a_name_means_the_master_of_the_processes_that_share_it() {
    let sandbox = Sandbox::new();
    let name = format!("master-{}", std::process::id());
    let program = sandbox.install(&Build::new("family.c").finish().path, &name);
    let master = Running::ready(&mut sandbox.command(program));
    assert_eq!(process::tree([master.pid()]).len(), 2, "a master and its worker");
    assert_eq!(process::find(&name).unwrap(), master.pid());
}

fn shell(sandbox: &Sandbox, script: &str) -> Outcome {
    let mut command = sandbox.command("sh");
    command.env("GIT_CONFIG_GLOBAL", "/dev/null").env("SAMPCOV", SAMPCOV);
    let commit =
        "commit() { git add '*.c' '*.md'; git -c user.name=t -c user.email=t commit -qm t; }";
    Outcome::of(command.args(["-ec", &format!("{commit}\n{script}")]))
}

#[test]
fn the_gate_judges_a_history_in_each_of_its_forms() {
    let sandbox = Sandbox::new();
    let source = "#include <time.h>\r\nvolatile long n;\r\nint main(void) {\r\n\
                  while (clock() < CLOCKS_PER_SEC / 3)\r\nfor (int i = 0; i < 99999; i++)\r\n\
                  n += 1;\r\n}\r\n";
    fs::write(sandbox.path("old.c"), source).unwrap();
    let history = "git init -q; echo a > README.md; commit; git tag start
        sed -i 's/n += 1/n += 2/' old.c; commit
        mkdir src; git mv old.c 'src/café au lait.c'; commit
        sed -i '1i // A line before.' src/*.c; commit
        echo b >> README.md; commit
        mkdir build; cd build; gcc -g ../src/*.c -o app
        \"$SAMPCOV\" run -o ../app.sampcov -- ./app";
    shell(&sandbox, history).success();
    let gate = |patch: &str, options: &str| {
        let gate = "\"$SAMPCOV\" report app.sampcov --patch - --fail-under 100";
        shell(&sandbox, &format!("{patch} | {gate} {options}"))
    };
    for patch in [
        "git diff start",
        "git diff --no-prefix -U0 start",
        "git log -p start..",
        "git log -p --oneline --reverse --stat start..",
        "git format-patch --stdout start",
    ] {
        let json = gate(patch, "--format json").success().stdout;
        let file = &serde_json::from_str::<serde_json::Value>(&json).unwrap()["files"][0];
        assert_eq!(file["observed_lines"], serde_json::json!([7]), "{patch}");
    }
    let readme = gate("git diff HEAD^", "").success();
    assert!(readme.stderr.contains("no line of a source file"), "{}", readme.stderr);

    shell(&sandbox, "echo 'int f(void) { return 1; }' > feature.c; commit").success();
    let absent = gate("git diff start", "");
    assert!(!absent.status.success() && absent.stderr.contains("feature.c"), "{absent:?}");
    gate("git diff start", "--exclude feature.c").success();

    shell(&sandbox, "sed -i 's/n += 2/n += 3/' src/*.c").success();
    let stale = gate("git diff", "");
    assert!(!stale.status.success() && stale.stderr.contains("after app was built"), "{stale:?}");
}
