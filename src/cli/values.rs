//! Reads the values of options. clap puts the option and the value before each error.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PathBufValueParser, PossibleValuesParser, TypedValueParser};
use sampcov::recording::Criterion;
use sampcov::recording::Keep;
use sampcov::report::Format;

const LONGEST: Duration = Duration::from_secs(10 * 366 * 24 * 3600);

#[derive(Clone, Debug, PartialEq)]
pub struct Export {
    pub format: Format,
    pub path: PathBuf,
}

/// A bare number is seconds.
pub fn duration(text: &str) -> Result<Duration, String> {
    let time = match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(text).ok(),
    };
    let time = time.filter(|time| !time.is_zero() && *time <= LONGEST);
    time.ok_or("give a time above zero and under ten years, such as 500ms, 30s, 10m or 2h".into())
}

pub fn period(text: &str) -> Result<Duration, String> {
    let time = Some(duration(text)?).filter(|time| time.as_secs() >= 1);
    time.ok_or("a period is at least 1s".into())
}

/// A bare number is a count. `m` is minutes, so a size needs its `B`.
pub fn keep(text: &str) -> Result<Keep, String> {
    const UNITS: [(&str, u64); 9] = [
        ("b", 1),
        ("kb", 1_000),
        ("mb", 1_000_000),
        ("gb", 1_000_000_000),
        ("tb", 1_000_000_000_000),
        ("kib", 1 << 10),
        ("mib", 1 << 20),
        ("gib", 1 << 30),
        ("tib", 1 << 40),
    ];
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let size = UNITS.iter().find(|(name, _)| unit.eq_ignore_ascii_case(name));
    let bound = match size {
        Some(&(_, bytes)) => {
            let bytes =
                number.trim().parse().ok().map(|number: f64| (number * bytes as f64) as u64);
            bytes.filter(|&bytes| bytes > 0).map(Keep::Bytes)
        }
        None if unit.is_empty() => number.parse().ok().filter(|&count| count > 0).map(Keep::Count),
        // As a time this would be months, which nobody means by `500M`.
        None if unit == "M" => None,
        None => duration(text).ok().map(Keep::Age),
    };
    bound.ok_or("give a count, a time or a size above zero, such as 24, 7d or 500MB".into())
}

/// From 0 to 100, with or without its sign.
pub fn percent(text: &str) -> Result<f64, String> {
    let number = text.strip_suffix('%').unwrap_or(text).trim().parse().ok();
    let number = number.filter(|number| (0.0..=100.0).contains(number));
    number.ok_or("give a percentage from 0 to 100, such as 5% or 87.5".into())
}

/// The percentage of a criterion's units that must be covered.
#[derive(Clone, Copy, Debug)]
pub struct Threshold {
    pub criterion: Criterion,
    pub wanted: f64,
}

pub fn threshold(text: &str) -> Result<Threshold, String> {
    let (name, share) = text.split_once('=').unwrap_or((Criterion::Lines.name(), text));
    let all = Criterion::ALL.iter().copied();
    let criterion = all.clone().find(|it| it.name() == name).ok_or_else(|| {
        format!("the criteria are {}", Vec::from_iter(all.map(Criterion::name)).join(", "))
    })?;
    Ok(Threshold { criterion, wanted: percent(share)? })
}

/// As a share of 1.
pub fn budget(text: &str) -> Result<f64, String> {
    match percent(text)? {
        0.0 => Err("sampling takes some time, so the budget must be above 0%".into()),
        ..1.0 if !text.ends_with('%') => Err("write it with a % sign, such as 0.5% or 5%".into()),
        percent => Ok(percent / 100.0),
    }
}

pub fn format() -> impl TypedValueParser<Value = Format> {
    PossibleValuesParser::new(Format::ALL.map(Format::name)).try_map(|name| name.parse::<Format>())
}

pub fn export(text: &str) -> Result<Export, String> {
    let (format, path) = pair(text).ok_or("give a format and a path, such as lcov=cov.info")?;
    Ok(Export { format: format.parse::<Format>().map_err(|error| error.to_string())?, path })
}

pub fn source_map(text: &str) -> Result<(PathBuf, PathBuf), String> {
    let (from, to) = pair(text).ok_or("give two directories, such as /build=/home/me/app")?;
    Ok((from.into(), std::path::absolute(to).map_err(|error| error.to_string())?))
}

pub fn directory() -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().try_map(|path| path.read_dir().map(|_| path))
}

/// A directory of the build need not exist on this machine.
pub fn absolute() -> impl TypedValueParser<Value = PathBuf> {
    let resolve = |path: PathBuf| -> io::Result<PathBuf> {
        if path.is_absolute() { Ok(path) } else { path.canonicalize() }
    };
    PathBufValueParser::new().try_map(resolve)
}

/// Splits `KEY=PATH`. A shell leaves `~` alone after `=`, so it is expanded here.
fn pair(text: &str) -> Option<(&str, PathBuf)> {
    let (key, path) = text.split_once('=').filter(|(_, path)| !path.is_empty())?;
    let in_home = path.strip_prefix("~/").zip(std::env::home_dir());
    Some((key, in_home.map_or(path.into(), |(rest, home)| home.join(rest))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_read_as_people_type_them() {
        for (text, millis) in [("30", 30_000), ("1.5s", 1500), ("250ms", 250), ("1m 5s", 65_000)] {
            assert_eq!(duration(text), Ok(Duration::from_millis(millis)));
        }
        for text in ["0", "-1", "inf", "soon", "", "1000years"] {
            assert!(duration(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_bound_is_a_count_a_time_or_a_size() {
        let minutes = Keep::Age(Duration::from_secs(300));
        let expected = [Keep::Count(5), minutes, Keep::Bytes(5_000_000), Keep::Bytes(1536)];
        assert_eq!(["5", "5m", "5MB", "1.5 KiB"].map(keep), expected.map(Ok));
        for text in ["0", "0MB", "-1", "1.5", "500M", "MB", "", "many"] {
            assert!(keep(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_budget_that_could_be_a_share_or_a_percentage_is_refused() {
        assert_eq!(["5%", "5", "0.5%"].map(budget), [Ok(0.05), Ok(0.05), Ok(0.005)]);
        for text in ["0.05", "0%", "101%", "NaN"] {
            assert!(budget(text).is_err(), "{text}");
        }
    }

    #[test]
    fn only_the_first_equals_sign_splits() {
        assert_eq!(export("csv=a=b"), Ok(Export { format: Format::Csv, path: "a=b".into() }));
        assert!(export("csv=").is_err() && export("xls=a").is_err());
    }
}
