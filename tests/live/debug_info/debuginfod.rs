//! Debug files from a server that the test runs on loopback.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use sampcov::binary::ModuleId;

use super::deployed::{BRIEFLY, assert_lines, shapes, start};
use super::forms::deploy;
use super::open;
use crate::support::{Build, Outcome, Report, SAMPCOV, Sandbox};

struct Server {
    url: String,
    /// The paths that were asked for.
    requests: Arc<Mutex<Vec<String>>>,
}

impl Server {
    /// `answer` gives the response for a path. Connections stay open after it, however short it is.
    fn start(answer: impl Fn(&str) -> Vec<u8> + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap());
        let server = Self { url, requests: Arc::default() };
        let requests = server.requests.clone();
        std::thread::spawn(move || {
            let mut open = Vec::new();
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                let Some(path) = head.first().and_then(|line| line.split(' ').nth(1)) else {
                    continue;
                };
                requests.lock().unwrap().push(path.into());
                // A client that refuses the file hangs up first.
                let _ = stream.write_all(&answer(path));
                open.push(stream);
            }
        });
        server
    }

    /// Serves each file under the build id that it is paired with.
    fn of_files(files: Vec<(String, Vec<u8>)>) -> Self {
        Self::start(move |path| {
            let file = files.iter().find(|(id, _)| path == format!("/buildid/{id}/debuginfo"));
            file.map_or_else(
                || response("404 Not Found", b""),
                |(_, file)| response("200 OK", file),
            )
        })
    }
}

fn response(status: &str, body: &[u8]) -> Vec<u8> {
    let length = body.len();
    let head =
        format!("HTTP/1.1 {status}\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n");
    [head.as_bytes(), body].concat()
}

fn build_id(sandbox: &Sandbox) -> String {
    let ModuleId::Build(id) = open(&sandbox.path("bin/app")).id().clone() else { panic!("no id") };
    id
}

/// Attaches with only these settings in the environment, so that no proxy comes between.
fn attach(sandbox: &Sandbox, urls: &str, settings: &[(&str, &str)]) -> Report {
    let target = start(sandbox);
    let mut command = sandbox.command(SAMPCOV);
    command.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
    command.env("HOME", sandbox.path("home")).env("DEBUGINFOD_URLS", urls).envs(settings.to_vec());
    command.args(["attach", &target.pid().to_string()]).args(BRIEFLY).args(Report::OPTIONS);
    Report::read(sandbox, Outcome::of(&mut command).success())
}

fn cached(sandbox: &Sandbox) -> Vec<String> {
    let folder = sandbox.path("home/.cache/debuginfod_client").join(build_id(sandbox));
    let entries = fs::read_dir(folder).into_iter().flatten();
    entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

#[test]
fn a_debug_file_and_its_supplement_are_fetched_once() {
    let program = shapes();
    let script = "cp bin/app twin; dwz -m served.dwz -M /absent bin/app twin; detach served.dbg
                  readelf -n served.dwz | sed -n 's/.*Build ID: //p' > dwz.id";
    let sandbox = deploy(&program, script);
    let read = |name| fs::read(sandbox.path(name)).unwrap();
    let (empty, server) = (
        Server::of_files(Vec::new()),
        Server::of_files(vec![
            (build_id(&sandbox), read("served.dbg")),
            (sandbox.read("dwz.id").trim().into(), read("served.dwz")),
        ]),
    );
    let urls = format!("{} {}", empty.url, server.url);
    for form in ["downloaded", "cached"] {
        assert_lines(&attach(&sandbox, &urls, &[]), &program, form);
        let (requests, id) = (server.requests.lock().unwrap(), build_id(&sandbox));
        assert_eq!(requests.iter().filter(|path| path.contains(&id)).count(), 1);
        assert_eq!(cached(&sandbox), ["debuginfo"]);
    }
}

#[test]
fn servers_and_caches_are_found_as_elfutils_finds_them() {
    let program = shapes();
    let sandbox = deploy(&program, "detach served.dbg");
    let (id, file) = (build_id(&sandbox), fs::read(sandbox.path("served.dbg")).unwrap());
    let folder = sandbox.path("my store/buildid").join(&id);
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join("debuginfo"), &file).unwrap();
    let (server, proxy) =
        (Server::of_files(vec![(id.clone(), file)]), Server::of_files(Vec::new()));
    let moved = server.url.clone();
    let redirect = Server::start(move |path| {
        response(&format!("302 Found\r\nLocation: {moved}{}", &path[1..]), b"")
    });
    let old_cache = sandbox.path("home/.debuginfod_client_cache").join(&id);
    fs::create_dir_all(&old_cache).unwrap();
    let store = format!("file://{}", sandbox.path("my%20store").display());
    for url in [redirect.url.trim_start_matches("http://"), &store] {
        assert_lines(&attach(&sandbox, url, &[("https_proxy", &proxy.url)]), &program, url);
        fs::remove_file(old_cache.join("debuginfo")).expect("the old cache should be used");
    }
    assert!(proxy.requests.lock().unwrap().is_empty(), "that proxy is for HTTPS");
    attach(&sandbox, &server.url, &[("http_proxy", &proxy.url)]);
    assert!(!proxy.requests.lock().unwrap().is_empty(), "this one is for HTTP");
}

#[test]
fn a_bad_answer_is_reported_and_not_cached() {
    let (program, other) = (shapes(), Build::new("split.c").finish());
    let [right, wrong] =
        [&program, &other].map(|it| response("200 OK", &fs::read(&it.path).unwrap()));
    for (answer, setting, complaint) in [
        (wrong, None, "another build"),
        (response("500 Oops", b""), None, "500"),
        (right.clone(), Some(("DEBUGINFOD_MAXSIZE", "1000")), "larger than 1000 bytes"),
        (Vec::new(), Some(("DEBUGINFOD_TIMEOUT", "1")), "timeout"),
        (right[..5000].to_vec(), Some(("DEBUGINFOD_TIMEOUT", "1")), "timeout"),
    ] {
        let sandbox = deploy(&program, "strip bin/app");
        let server = Server::start(move |_| answer.clone());
        let url = server.url.replace("//", "//user:secret@");
        let report = attach(&sandbox, &url, setting.as_slice());
        let said = format!("{}{}", report.stdout, report.stderr)
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ");
        assert!(said.contains(complaint) && !said.contains("secret"), "{complaint}: {said}");
        assert!(report.lcov.0.is_empty() && cached(&sandbox).is_empty(), "{complaint}");
        if complaint == "timeout" {
            assert_eq!(server.requests.lock().unwrap().len(), 1, "a silent server is asked once");
        }
    }
}
