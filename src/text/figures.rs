//! Numbers as people read them.

use std::time::Duration;

/// `1234567` as `1,234,567`.
pub fn grouped(number: impl Into<u64>) -> String {
    match number.into() {
        small @ ..1000 => small.to_string(),
        large => format!("{},{:03}", grouped(large / 1000), large % 1000),
    }
}

/// `1 sample`, or `2,000 samples`.
pub fn counted(number: impl Into<u64>, noun: &str) -> String {
    let number = number.into();
    format!("{} {noun}{}", grouped(number), if number == 1 { "" } else { "s" })
}

/// A share of 1. Only nothing is `0.0%`, and only all is `100.0%`.
pub fn percent(share: f64) -> String {
    match share {
        _ if share > 0.0 && share < 0.0005 => "<0.1%".into(),
        0.999..1.0 => "99.9%".into(),
        _ => format!("{:.1}%", share * 100.0),
    }
}

pub fn seconds(time: Duration) -> String {
    match time.as_secs() {
        0 if time.as_millis() == 0 && !time.is_zero() => format!("{} µs", time.as_micros()),
        0 => format!("{} ms", time.as_millis()),
        1..120 => format!("{:.1} s", time.as_secs_f64()),
        whole @ 120..7200 => format!("{} min {} s", whole / 60, whole % 60),
        whole => format!("{} h {} min", grouped(whole / 3600), whole / 60 % 60),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_read_well() {
        assert_eq!([999u32, 1000, 1_002_030].map(grouped), ["999", "1,000", "1,002,030"]);
        let shares = [0.0, 0.0001, 0.4567, 0.99999, 1.0].map(percent);
        assert_eq!(shares, ["0.0%", "<0.1%", "45.7%", "99.9%", "100.0%"]);
        let times = [40, 7_000, 2_500_000, 125_000_000, 7_260_000_000].map(Duration::from_micros);
        assert_eq!(times.map(seconds), ["40 µs", "7 ms", "2.5 s", "2 min 5 s", "2 h 1 min"]);
        assert_eq!([percent(0.0005), seconds(Duration::ZERO)], ["0.1%", "0 ms"]);
    }
}
