//! The labels by which profiles are found on the server, checked by its default rules.

use std::collections::BTreeMap;
use std::str::FromStr;

use super::Error;

/// The server takes 30 for a series. The rest are for those that it and sampcov add.
pub(super) const MOST: usize = 24;
const NAME_BYTES: usize = 1024;
const VALUE_BYTES: usize = 2048;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Label {
    name: String,
    value: String,
}

impl FromStr for Label {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let pair = text.split_once('=').filter(|(_, value)| !value.is_empty());
        let (name, value) = pair.ok_or("give a name and a value, such as region=eu-west")?;
        let is_word = name.starts_with(|first: char| !first.is_ascii_digit())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if !is_word {
            Err("a name has letters, digits and _, and does not start with a digit")
        } else if name.starts_with("__") {
            Err("names that start with __ are Pyroscope's own; choose another")
        } else if name.len() > NAME_BYTES || value.len() > VALUE_BYTES {
            Err("Pyroscope takes names of up to 1,024 bytes, and values of up to 2,048")
        } else {
            Ok(Self { name: name.into(), value: value.into() })
        }
    }
}

#[derive(Clone, Debug)]
pub struct Labels(BTreeMap<String, String>);

impl Labels {
    /// Adds `service_name` and `hostname`, unless they are given.
    pub fn new(given: Vec<Label>, service: &str) -> Result<Self, Error> {
        if given.len() > MOST {
            return Err(Error::TooManyLabels);
        }
        let mut labels = BTreeMap::new();
        for Label { name, value } in given {
            if labels.insert(name.clone(), value).is_some() {
                return Err(Error::RepeatedLabel(name));
            }
        }
        let host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
        for (name, value) in [("service_name", service), ("hostname", host.trim())] {
            let value = if value.is_empty() { "unknown" } else { value };
            labels.entry(name.into()).or_insert_with(|| value.into());
        }
        Ok(Self(labels))
    }

    pub(super) fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_the_server_would_refuse_is_refused_at_once() {
        let too_long = format!("a={}", "x".repeat(VALUE_BYTES + 1));
        for text in ["region", "region=", "=eu", "2nd=a", "a-b=c", "é=a", "__name__=a", &too_long]
        {
            assert!(text.parse::<Label>().is_err(), "{text}");
        }
        let twice = ["a=1", "a=2"].map(|text| text.parse().unwrap());
        assert!(matches!(Labels::new(twice.into(), "app"), Err(Error::RepeatedLabel(_))));
        let many = (0..=MOST).map(|number| format!("a{number}=1").parse().unwrap());
        assert!(matches!(Labels::new(many.collect(), "app"), Err(Error::TooManyLabels)));
    }

    #[test]
    fn a_given_label_replaces_a_default() {
        let given = ["hostname=a=b, é"].map(|text| text.parse().unwrap());
        let labels = Labels::new(given.into(), "app").unwrap();
        let expected = [("hostname", "a=b, é"), ("service_name", "app")];
        assert_eq!(Vec::from_iter(labels.pairs()), expected);
    }
}
