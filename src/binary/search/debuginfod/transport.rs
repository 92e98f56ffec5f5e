//! Opens the URLs that `DEBUGINFOD_URLS` may hold: HTTP, HTTPS and files.

use std::ffi::OsStr;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use ureq::Body;
use ureq::http::{Response, StatusCode, Uri};

use crate::os::{http, regular};

const MOST_REDIRECTS: usize = 10;

#[derive(Debug)]
pub struct Transport {
    agent: ureq::Agent,
    headers: Vec<(String, String)>,
}

pub enum Answer {
    File { size: Option<u64>, body: Box<dyn Read> },
    NotFound,
    Refused(StatusCode),
}

/// A server's URL with a scheme, which is HTTP if none is given, and without a slash at the end.
pub fn normal_url(url: &str) -> String {
    let (scheme, rest) = match url.split_once(":/") {
        Some((scheme, rest)) => (scheme.to_ascii_lowercase(), rest),
        None => return format!("http://{}", url.trim_end_matches('/')),
    };
    match rest.strip_prefix('/') {
        Some(rest) => format!("{scheme}://{}", rest.trim_end_matches('/')),
        None => format!("{scheme}:///{}", rest.trim_end_matches('/')),
    }
}

impl Transport {
    /// `headers` has a line such as `Name: value` for each header that servers are to be sent.
    pub fn new(silence: Duration, time: Duration, headers: &str) -> Self {
        let headers = headers.lines().filter_map(|line| line.split_once(':'));
        let headers = headers.map(|(name, value)| (name.trim().into(), value.trim().into()));
        Self { agent: http::agent(silence, time), headers: headers.collect() }
    }

    /// Fails, with the cause, if the server cannot be reached.
    pub fn open(&self, url: &str) -> Result<Answer, String> {
        if let Some(path) = url.strip_prefix("file://") {
            return open_file(path.strip_prefix("localhost").unwrap_or(path));
        }
        let parse = |url: &str| url.parse::<Uri>().map_err(|error| format!("bad URL: {error}"));
        let first = parse(url)?;
        let mut url = first.clone();
        // Each redirect may need another proxy, so the agent does not follow them.
        for _ in 0..=MOST_REDIRECTS {
            // The headers may hold a token, which is for this server alone.
            let is_same = (url.scheme(), url.authority()) == (first.scheme(), first.authority());
            let response = self.get(&url, if is_same { &self.headers } else { &[] })?;
            let location = response.headers().get("location").and_then(|it| it.to_str().ok());
            match (response.status(), location) {
                (status, Some(to)) if status.is_redirection() => url = parse(&join(&url, to))?,
                (StatusCode::NOT_FOUND, _) => return Ok(Answer::NotFound),
                (status, _) if !status.is_success() => return Ok(Answer::Refused(status)),
                _ => {
                    let size = response.body().content_length();
                    let body = Box::new(response.into_body().into_reader());
                    return Ok(Answer::File { size, body });
                }
            }
        }
        Err("too many redirects".into())
    }

    fn get(&self, url: &Uri, headers: &[(String, String)]) -> Result<Response<Body>, String> {
        let mut request = self.agent.get(url).config().proxy(http::proxy_for(url)?).build();
        for (name, value) in headers {
            request = request.header(name, value);
        }
        request.call().map_err(|error| error.to_string())
    }
}

/// Where a redirect from `base` leads.
fn join(base: &Uri, location: &str) -> String {
    let scheme = base.scheme_str().unwrap_or_default();
    let authority = base.authority().map_or("", |authority| authority.as_str());
    let directory = base.path().rsplit_once('/').map_or("", |(directory, _)| directory);
    if location.starts_with("//") {
        format!("{scheme}:{location}")
    } else if location.starts_with('/') {
        format!("{scheme}://{authority}{location}")
    } else if location.contains("://") {
        location.into()
    } else {
        format!("{scheme}://{authority}{directory}/{location}")
    }
}

fn open_file(path: &str) -> Result<Answer, String> {
    let path: Vec<u8> = percent_decode_str(path).collect();
    match regular::open(Path::new(OsStr::from_bytes(&path))) {
        Ok((file, metadata)) => {
            Ok(Answer::File { size: Some(metadata.len()), body: Box::new(file) })
        }
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Answer::NotFound),
        Err(error) => Err(error.to_string()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_is_written_in_any_form_that_curl_takes() {
        for (given, normal) in [
            ("localhost:8002/", "http://localhost:8002"),
            ("HTTPS://a.test/Debug//", "https://a.test/Debug"),
            ("file:///srv/debug/", "file:///srv/debug"),
            ("file:/srv/debug", "file:///srv/debug"),
        ] {
            assert_eq!(normal_url(given), normal);
        }
    }
}
