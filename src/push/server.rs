//! Takes one request to the server, and judges the answer.

use std::io::Read;
use std::time::Duration;

use ureq::http::{Response, StatusCode, Uri};

use super::Error;
use super::credentials::Credentials;
use super::queue::Failure;
use crate::os::http::{self, variable};
use crate::text::clean;
use crate::text::notice::Notice;

const PATH: &str = "/push.v1.PusherService/Push";
/// The longest that a server may be silent, and that a whole request may take.
const SILENCE: Duration = Duration::from_secs(15);
const REQUEST_TIME: Duration = Duration::from_secs(30);
const ANSWER_BYTES: u64 = 64 << 10;
const MESSAGE_CHARACTERS: usize = 400;

pub struct Server {
    agent: ureq::Agent,
    url: Uri,
}

impl Server {
    pub fn new(base: &str) -> Result<Self, Error> {
        let url = endpoint(base)?;
        Credentials::read(variable)?;
        Ok(Self { agent: http::agent(SILENCE, REQUEST_TIME), url })
    }

    pub fn send(&self, body: &[u8]) -> Result<(), Failure> {
        let passing = |problem: String, remedy| Failure {
            cause: Notice::new(problem, remedy),
            retry_after: Some(Duration::ZERO),
        };
        // They are read each time, since a secret's file is replaced when the secret is renewed.
        let credentials = Credentials::read(variable)
            .map_err(|error| passing(error.to_string(), "put that file back"))?;
        let unreachable = |cause: String| {
            let problem = format!("the server cannot be reached ({})", credentials.redact(&cause));
            passing(problem, "check the server, the URL of --push and the proxy variables")
        };
        let proxy = http::proxy_for(&self.url).map_err(|cause| unreachable(cause.into()))?;
        let mut request = self.agent.post(&self.url).config().proxy(proxy).build();
        request = request.content_type("application/proto").header("Connect-Protocol-Version", "1");
        for (name, value) in &credentials.headers {
            request = request.header(*name, value);
        }
        let response = request.send(body).map_err(|error| unreachable(error.to_string()))?;
        let (head, body) = response.into_parts();
        let mut answer = Vec::new();
        // The status is the verdict, whether or not the rest arrives.
        _ = body.into_reader().take(ANSWER_BYTES).read_to_end(&mut answer);
        judge(&Response::from_parts(head, answer), &credentials)
    }
}

fn endpoint(base: &str) -> Result<Uri, Error> {
    if base.contains('@') {
        return Err(Error::CredentialsInUrl);
    }
    let base = base.trim_end_matches('/').trim_end_matches(PATH);
    let url: Uri = format!("{base}{PATH}").parse().map_err(|_| Error::Url)?;
    let is_http = matches!(url.scheme_str(), Some("http" | "https"));
    let has_host = url.host().is_some_and(|host| !host.is_empty());
    if is_http && has_host && url.path().ends_with(PATH) { Ok(url) } else { Err(Error::Url) }
}

fn judge(response: &Response<Vec<u8>>, credentials: &Credentials) -> Result<(), Failure> {
    let header = |name| response.headers().get(name).and_then(|value| value.to_str().ok());
    let status = response.status();
    // A page, such as a proxy's form for logging in, means that nothing was stored.
    let is_page = header("content-type").is_some_and(|kind| kind.starts_with("text/html"));
    let (is_passing, remedy) = match status {
        _ if status.is_success() && !is_page => return Ok(()),
        StatusCode::TOO_MANY_REQUESTS => (true, "raise the server's limits, or lengthen --rotate"),
        _ if status.is_server_error() || status == StatusCode::REQUEST_TIMEOUT => {
            (true, "look at the server's log")
        }
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
            (false, "check SAMPCOV_PUSH_TENANT, and the token or the user name and password")
        }
        StatusCode::BAD_REQUEST | StatusCode::PAYLOAD_TOO_LARGE => {
            (false, "raise the server's limits, or shorten --rotate")
        }
        // Redirects are not followed, since the credentials are for this server alone.
        _ => (false, "give --push the address of Pyroscope itself"),
    };
    let mut problem = format!("the server answered {status}");
    let error = serde_json::from_slice::<serde_json::Value>(response.body()).unwrap_or_default();
    if let Some(message) = error["message"].as_str() {
        let message =
            String::from_iter(credentials.redact(message).chars().take(MESSAGE_CHARACTERS));
        problem += &format!(" ({})", clean(&message));
    } else if is_page {
        problem += " with a web page";
    }
    let seconds = header("retry-after").and_then(|seconds| seconds.parse().ok()).unwrap_or(0);
    let retry_after = is_passing.then(|| Duration::from_secs(seconds));
    Err(Failure { cause: Notice::new(problem, remedy), retry_after })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_call_goes_under_the_given_address() {
        for base in ["http://a.test/p", "http://a.test/p/", &format!("http://a.test/p{PATH}")] {
            assert_eq!(endpoint(base).unwrap().to_string(), format!("http://a.test/p{PATH}"));
        }
        for base in ["", "a.test:4040", "ftp://a.test", "http://", "http://a.test?b", "http://a#b"]
        {
            assert!(matches!(endpoint(base), Err(Error::Url)), "{base}");
        }
        assert!(matches!(endpoint("https://me:secret@a.test"), Err(Error::CredentialsInUrl)));
    }

    #[test]
    fn only_failures_that_may_pass_are_tried_again() {
        let verdict = |status, (name, value): (&str, &str)| {
            let response = Response::builder().status(status).header(name, value).body(Vec::new());
            let verdict = judge(&response.unwrap(), &Credentials::default());
            verdict.map_err(|failure| failure.retry_after.map(|pause| pause.as_secs()))
        };
        let proto = ("content-type", "application/proto");
        assert_eq!(verdict(200, proto), Ok(()));
        assert_eq!(verdict(200, ("content-type", "text/html; charset=utf-8")), Err(None));
        assert_eq!(verdict(429, ("retry-after", "7")), Err(Some(7)));
        assert_eq!([408, 500, 503].map(|status| verdict(status, proto)), [Err(Some(0)); 3]);
        assert_eq!([302, 400, 401, 404].map(|status| verdict(status, proto)), [Err(None); 4]);
    }
}
