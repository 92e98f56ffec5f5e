//! Downloads debug files by build id, into the cache that gdb, perf and elfutils also use.

mod transport;

use std::io::{Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::{Duration, Instant};
use std::{env, fs, io};

use tempfile::NamedTempFile;

use super::DebugFile;
use crate::os::http::variable;
use crate::text::notice::Notice;
use transport::{Answer, Transport};

const DEFAULT_SILENCE: Duration = Duration::from_secs(30);
const DEFAULT_TIME: Duration = Duration::from_secs(600);
const DEFAULT_SIZE: u64 = 8 << 30;
/// How long downloads may keep a user waiting once the recording has ended.
const GRACE: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub struct Debuginfod {
    servers: Vec<Server>,
    cache: PathBuf,
    transport: Transport,
    max_size: u64,
    hurried: OnceLock<Instant>,
}

#[derive(Debug)]
struct Server {
    url: String,
    /// Why it could not be reached. It is not tried again, since each module would wait as long.
    down: OnceLock<String>,
}

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("{0}")]
    Server(String),
    #[error("it answered {0}")]
    Refused(ureq::http::StatusCode),
    #[error("it sent a file of another build")]
    WrongFile,
    #[error("the file is larger than {0} bytes")]
    TooLarge(u64),
    #[error("the recording ended before the download did")]
    Late,
    #[error("cannot write to the cache: {0}")]
    Cache(#[from] io::Error),
}

impl Debuginfod {
    /// `None` unless `DEBUGINFOD_URLS` names a server.
    pub fn from_env() -> Option<Self> {
        let number = |name| variable(name)?.trim().parse::<u64>().ok().filter(|&number| number > 0);
        let seconds = |name| Some(Duration::from_secs(number(name)?.min(u32::MAX.into())));
        let mut servers: Vec<Server> = Vec::new();
        // The list may also hold settings for other clients, such as `ima:enforcing`.
        for url in
            variable("DEBUGINFOD_URLS")?.split_whitespace().filter(|it| !it.starts_with("ima:"))
        {
            let url = transport::normal_url(url);
            if servers.iter().all(|server| server.url != url) {
                servers.push(Server { url, down: OnceLock::new() });
            }
        }
        let headers = path_in("DEBUGINFOD_HEADERS_FILE").and_then(|it| fs::read_to_string(it).ok());
        let transport = Transport::new(
            seconds("DEBUGINFOD_TIMEOUT").unwrap_or(DEFAULT_SILENCE),
            seconds("DEBUGINFOD_MAXTIME").unwrap_or(DEFAULT_TIME),
            &headers.unwrap_or_default(),
        );
        Some(Self {
            servers,
            cache: cache_directory(),
            transport,
            max_size: number("DEBUGINFOD_MAXSIZE").unwrap_or(DEFAULT_SIZE),
            hurried: OnceLock::new(),
        })
    }

    /// The file with this build id, from the cache or else from the first server that has it.
    /// That no server has it is no error.
    pub(super) fn fetch(&self, id: &str) -> Result<Option<DebugFile>, Notice> {
        let path = self.cache.join(id).join("debuginfo");
        if let Some(file) = fs::File::open(&path).ok().and_then(|file| verified(file, &path, id)) {
            return Ok(Some(file));
        }
        let mut outcome = Ok(None);
        for server in &self.servers {
            match self.download(server, id, &path) {
                Ok(None) => {}
                Ok(found) => return Ok(found),
                Err(error) => outcome = Err(self.notice(server, &error)),
            }
        }
        outcome
    }

    pub(super) fn hurry(&self) {
        self.hurried.get_or_init(Instant::now);
    }

    fn check_time(&self) -> Result<(), Error> {
        let is_late = self.hurried.get().is_some_and(|since| since.elapsed() > GRACE);
        if is_late { Err(Error::Late) } else { Ok(()) }
    }

    fn download(&self, server: &Server, id: &str, path: &Path) -> Result<Option<DebugFile>, Error> {
        if let Some(cause) = server.down.get() {
            return Err(Error::Server(cause.clone()));
        }
        self.check_time()?;
        let down = |cause: String| Error::Server(server.down.get_or_init(|| cause).clone());
        let url = format!("{}/buildid/{id}/debuginfo", server.url);
        let mut body = match self.transport.open(&url).map_err(down)? {
            Answer::NotFound => return Ok(None),
            Answer::Refused(status) => return Err(Error::Refused(status)),
            Answer::File { size: Some(size), .. } if size > self.max_size => {
                return Err(Error::TooLarge(self.max_size));
            }
            Answer::File { body, .. } => body,
        };
        fs::DirBuilder::new().recursive(true).mode(0o700).create(self.cache.join(id))?;
        let mut partial = NamedTempFile::new_in(self.cache.join(id))?;
        let (mut buffer, mut room) = (vec![0; 64 << 10], self.max_size);
        while let size @ 1.. = body.read(&mut buffer).map_err(|error| down(error.to_string()))? {
            self.check_time()?;
            room = room.checked_sub(size as u64).ok_or(Error::TooLarge(self.max_size))?;
            partial.write_all(&buffer[..size])?;
        }
        let file = verified(partial.reopen()?, path, id).ok_or(Error::WrongFile)?;
        partial.persist(path).map_err(|failure| failure.error)?;
        Ok(Some(file))
    }

    fn notice(&self, server: &Server, error: &Error) -> Notice {
        let remedy = match error {
            Error::Server(cause) if cause.contains("timeout") => {
                "check DEBUGINFOD_URLS, or raise DEBUGINFOD_TIMEOUT and DEBUGINFOD_MAXTIME".into()
            }
            Error::Server(_) => "check DEBUGINFOD_URLS and the proxy variables".into(),
            Error::Refused(status) if matches!(status.as_u16(), 401 | 403) => {
                "give credentials in its URL or in DEBUGINFOD_HEADERS_FILE".into()
            }
            Error::Refused(_) => "try again later, or pass --debug-dir with the debug file".into(),
            Error::WrongFile => "pass --debug-dir with the right debug file".into(),
            Error::Late => "record for longer, or fill the cache with debuginfod-find".into(),
            Error::TooLarge(_) => "raise DEBUGINFOD_MAXSIZE".into(),
            Error::Cache(_) => {
                format!("make {} writable, or set DEBUGINFOD_CACHE_PATH", self.cache.display())
            }
        };
        // Notices are saved, and a URL can hold a password.
        let host = server.url.rsplit('@').next().unwrap_or_default();
        Notice::new(format!("no debug info came from the server {host}: {error}"), remedy)
    }
}

fn path_in(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).filter(|path| !path.is_empty()).map(PathBuf::from)
}

/// Where elfutils keeps it: an old cache in the home directory goes on being used.
fn cache_directory() -> PathBuf {
    let home = env::home_dir().unwrap_or_else(|| "/".into());
    let old = Some(home.join(".debuginfod_client_cache")).filter(|old| old.exists());
    path_in("DEBUGINFOD_CACHE_PATH").or(old).unwrap_or_else(|| {
        path_in("XDG_CACHE_HOME").unwrap_or_else(|| home.join(".cache")).join("debuginfod_client")
    })
}

fn verified(file: fs::File, path: &Path, id: &str) -> Option<DebugFile> {
    DebugFile::open(file, path).filter(|file| file.id().as_deref() == Some(id))
}
