//! Downloads debug files by build id, into the cache that gdb, perf and elfutils also use.

use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};
use std::{env, fs, io};

use tempfile::NamedTempFile;
use ureq::tls::{RootCerts, TlsConfig};

use super::DebugFile;
use crate::text::notice::Notice;

const DEFAULT_SILENCE: Duration = Duration::from_secs(30);
const DEFAULT_TIME: Duration = Duration::from_secs(600);
const DEFAULT_SIZE: u64 = 8 << 30;
const CONNECT_TIME: Duration = Duration::from_secs(5);
/// How long downloads may keep a user waiting once the recording has ended.
const GRACE: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub struct Debuginfod {
    servers: Vec<Server>,
    cache: PathBuf,
    agent: ureq::Agent,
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
        let text = |name| env::var(name).ok().filter(|text| !text.trim().is_empty());
        let number = |name| text(name)?.parse::<u64>().ok().filter(|&number| number > 0);
        let seconds = |name| Some(Duration::from_secs(number(name)?.min(u32::MAX.into())));
        let path = |name| env::var_os(name).filter(|path| !path.is_empty()).map(PathBuf::from);

        let urls = text("DEBUGINFOD_URLS")?;
        let caches = path("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
        let cache = path("DEBUGINFOD_CACHE_PATH");
        let cache = cache.unwrap_or_else(|| caches.unwrap_or_default().join("debuginfod_client"));
        let silence = seconds("DEBUGINFOD_TIMEOUT").unwrap_or(DEFAULT_SILENCE);
        #[allow(deprecated, reason = "its successor takes minutes to build")]
        let provider = rustls::crypto::ring::default_provider();
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(Arc::new(provider));
        let config = ureq::Agent::config_builder()
            .tls_config(tls.build())
            .user_agent(concat!("sampcov/", env!("CARGO_PKG_VERSION")))
            .timeout_resolve(Some(CONNECT_TIME.min(silence)))
            .timeout_connect(Some(CONNECT_TIME.min(silence)))
            .timeout_per_read(Some(silence))
            .timeout_global(Some(seconds("DEBUGINFOD_MAXTIME").unwrap_or(DEFAULT_TIME)));
        // The list may also hold settings for other clients, such as `ima:enforcing`.
        let urls = urls.split_whitespace().filter(|url| !url.starts_with("ima:"));
        let server =
            |url: &str| Server { url: url.trim_end_matches('/').into(), down: OnceLock::new() };
        Some(Self {
            servers: urls.map(server).collect(),
            cache,
            agent: config.build().into(),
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
        let body = match self.agent.get(format!("{}/buildid/{id}/debuginfo", server.url)).call() {
            Ok(response) => response.into_body(),
            Err(ureq::Error::StatusCode(404)) => return Ok(None),
            Err(error @ ureq::Error::StatusCode(_)) => {
                return Err(Error::Server(error.to_string()));
            }
            Err(error) => return Err(down(error.to_string())),
        };
        if body.content_length().is_some_and(|size| size > self.max_size) {
            return Err(Error::TooLarge(self.max_size));
        }
        fs::create_dir_all(self.cache.join(id))?;
        let mut partial = NamedTempFile::new_in(self.cache.join(id))?;
        let (mut body, mut buffer, mut room) =
            (body.into_reader(), vec![0; 64 << 10], self.max_size);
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
            Error::Server(_) => "check DEBUGINFOD_URLS, or raise DEBUGINFOD_TIMEOUT".into(),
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

fn verified(file: fs::File, path: &Path, id: &str) -> Option<DebugFile> {
    DebugFile::open(file, path).filter(|file| file.id().as_deref() == Some(id))
}
