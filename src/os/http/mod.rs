//! What sampcov's HTTP clients share: the system's certificates, time-outs and the choice of a proxy.

mod proxy;

use std::sync::Arc;
use std::time::Duration;

use ureq::http::Uri;
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Proxy, ProxyProtocol};

const CONNECT_TIME: Duration = Duration::from_secs(5);

/// A server may be silent for `silence`, and a request may take `time`. It follows no redirect.
pub fn agent(silence: Duration, time: Duration) -> Agent {
    #[allow(deprecated, reason = "its successor takes minutes to build")]
    let provider = rustls::crypto::ring::default_provider();
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(Arc::new(provider));
    let config = Agent::config_builder()
        .tls_config(tls.build())
        .user_agent(concat!("sampcov/", env!("CARGO_PKG_VERSION")))
        .http_status_as_error(false)
        .max_redirects(0)
        .timeout_resolve(Some(CONNECT_TIME.min(silence)))
        .timeout_connect(Some(CONNECT_TIME.min(silence)))
        .timeout_per_read(Some(silence))
        .timeout_global(Some(time));
    config.build().into()
}

pub fn proxy_for(url: &Uri) -> Result<Option<Proxy>, &'static str> {
    let proxy = proxy::choose(url, variable).map(|proxy| match Proxy::new(&proxy) {
        Ok(it) if matches!(it.protocol(), ProxyProtocol::Http | ProxyProtocol::Https) => Ok(it),
        _ => Err("the proxy that the environment names for it is no HTTP or HTTPS proxy"),
    });
    proxy.transpose()
}

/// A variable of the environment. One that is blank counts as unset.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|text| !text.trim().is_empty())
}
