//! Chooses the proxy for a URL by curl's rules, which are those of elfutils' client.

use std::net::IpAddr;

use ureq::http::Uri;

/// The proxy's URL. `variable` looks a name up in the environment.
pub fn choose(url: &Uri, variable: impl Fn(&str) -> Option<String>) -> Option<String> {
    let first = |names: &[&str]| names.iter().find_map(|name| variable(name));
    let host = url.host()?.trim_matches(['[', ']']);
    let exempt = first(&["no_proxy", "NO_PROXY"]).unwrap_or_default();
    if exempt.split([',', ' ']).any(|entry| exempts(entry, host)) {
        return None;
    }
    // `HTTP_PROXY` does not count, because a CGI request can set it.
    let own: &[&str] = match url.scheme_str()? {
        "https" => &["https_proxy", "HTTPS_PROXY"],
        _ => &["http_proxy"],
    };
    first(own).or_else(|| first(&["all_proxy", "ALL_PROXY"]))
}

/// An entry is `*`, a domain with all below it, an address, or a network such as `10.0.0.0/8`.
fn exempts(entry: &str, host: &str) -> bool {
    if entry == "*" {
        return true;
    }
    if let Ok(address) = host.parse() {
        return is_in_network(address, entry).unwrap_or(false);
    }
    let domain = entry.trim_matches('.').to_ascii_lowercase();
    let host = host.trim_end_matches('.').to_ascii_lowercase();
    !domain.is_empty() && (host == domain || host.ends_with(&format!(".{domain}")))
}

fn is_in_network(address: IpAddr, network: &str) -> Option<bool> {
    let (network, prefix) = network.split_once('/').unwrap_or((network, "128"));
    let bits_in_common = match (address, network.parse().ok()?) {
        (IpAddr::V4(a), IpAddr::V4(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros(),
        (IpAddr::V6(a), IpAddr::V6(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros(),
        _ => return None,
    };
    let width = if address.is_ipv4() { 32 } else { 128 };
    Some(bits_in_common >= prefix.parse::<u32>().ok()?.min(width))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(url: &str, environment: &[(&str, &str)]) -> Option<String> {
        let variable = |name: &str| Some(environment.iter().find(|it| it.0 == name)?.1.into());
        choose(&url.parse().unwrap(), variable)
    }

    #[test]
    fn a_proxy_serves_only_its_own_scheme() {
        let both = [("http_proxy", "plain"), ("HTTPS_PROXY", "secure"), ("all_proxy", "any")];
        assert_eq!(chosen("http://a.test", &both).unwrap(), "plain");
        assert_eq!(chosen("https://a.test", &both).unwrap(), "secure");
        assert_eq!(chosen("http://a.test", &both[1..]).unwrap(), "any");
        assert_eq!(chosen("https://a.test", &both[..1]), None);
        assert_eq!(chosen("http://a.test", &[("https_proxy", "p"), ("HTTP_PROXY", "p")]), None);
    }

    #[test]
    fn no_proxy_names_domains_and_networks() {
        let environment = [("all_proxy", "p"), ("no_proxy", "corp.test, 10.0.0.0/8,::1")];
        let is_direct = |url| chosen(url, &environment).is_none();
        for url in ["http://corp.test", "http://a.CORP.test:1", "http://10.1.2.3", "http://[::1]"] {
            assert!(is_direct(url), "{url}");
        }
        assert!(!is_direct("http://notcorp.test") && !is_direct("http://11.0.0.1"));
    }
}
