//! The body of a request: `push.v1.PushRequest`, with one series that has one profile.

use prost::Message;

use super::Labels;
use crate::recording::Clock;
use crate::report::pprof::{self, proto::Profile};

#[derive(Message)]
struct PushRequest {
    #[prost(message, repeated, tag = "1")]
    series: Vec<Series>,
}

#[derive(Message)]
struct Series {
    #[prost(message, repeated, tag = "1")]
    labels: Vec<LabelPair>,
    #[prost(message, repeated, tag = "2")]
    profiles: Vec<RawProfile>,
}

#[derive(Message)]
struct LabelPair {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    value: String,
}

#[derive(Message)]
struct RawProfile {
    #[prost(bytes = "vec", tag = "1")]
    gzipped: Vec<u8>,
}

pub fn encode(profile: &Profile, clock: Clock, labels: &Labels) -> Vec<u8> {
    // Grafana knows the kinds of profile by these names.
    let kind = match clock {
        Clock::Cpu => "process_cpu",
        Clock::Wall => "wall",
    };
    let pairs = [("__name__", kind)].into_iter().chain(labels.pairs());
    let labels = pairs.map(|(name, value)| LabelPair { name: name.into(), value: value.into() });
    let mut gzipped = Vec::new();
    pprof::compress(profile, &mut gzipped).expect("writing to memory does not fail");
    let series = Series { labels: labels.collect(), profiles: vec![RawProfile { gzipped }] };
    PushRequest { series: vec![series] }.encode_to_vec()
}
