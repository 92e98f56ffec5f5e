//! Stands in for Pyroscope on loopback. It checks a request by the rules in that server's source.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use prost::Message;

#[derive(Message)]
struct PushRequest {
    #[prost(message, repeated, tag = "1")]
    series: Vec<RawProfileSeries>,
}

#[derive(Message)]
struct RawProfileSeries {
    #[prost(message, repeated, tag = "1")]
    labels: Vec<LabelPair>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<RawSample>,
}

#[derive(Message)]
struct LabelPair {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    value: String,
}

#[derive(Message)]
struct RawSample {
    #[prost(bytes = "vec", tag = "1")]
    raw_profile: Vec<u8>,
}

pub struct Push {
    /// By their names in lower case.
    pub headers: BTreeMap<String, String>,
    pub labels: BTreeMap<String, String>,
    pub profile: Vec<u8>,
}

pub struct StandIn {
    pub url: String,
    pushes: Receiver<Push>,
}

impl StandIn {
    /// Answers with these statuses in turn, and then always with the last. An error repeats the
    /// request's credentials, as a careless proxy might.
    pub fn start(statuses: &'static [u16]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (sender, pushes) = mpsc::channel();
        std::thread::spawn(move || {
            for (stream, turn) in listener.incoming().zip(0..) {
                let (mut stream, status) =
                    (stream.unwrap(), statuses[turn.min(statuses.len() - 1)]);
                let push = read(&stream);
                let error = serde_json::json!({ "message": format!("bad: {:?}", push.headers) });
                let body = if status == 200 { String::new() } else { error.to_string() };
                let head = format!("Connection: close\r\nContent-Length: {}", body.len());
                write!(stream, "HTTP/1.1 {status} Status\r\n{head}\r\n\r\n{body}").unwrap();
                _ = sender.send(push);
            }
        });
        Self { url, pushes }
    }

    pub fn next(&self) -> Push {
        self.pushes.recv_timeout(Duration::from_secs(60)).expect("a valid request should come")
    }
}

fn read(stream: &TcpStream) -> Push {
    let mut reader = BufReader::new(stream);
    let mut lines = reader.by_ref().lines().map(Result::unwrap).take_while(|it| !it.is_empty());
    assert_eq!(lines.next().unwrap(), "POST /push.v1.PusherService/Push HTTP/1.1");
    let headers = BTreeMap::from_iter(lines.map(|line| {
        let (name, value) = line.split_once(": ").unwrap();
        (name.to_lowercase(), value.to_owned())
    }));
    assert_eq!(headers["content-type"], "application/proto");
    let mut body = vec![0; headers["content-length"].parse().unwrap()];
    reader.read_exact(&mut body).unwrap();

    let mut series = PushRequest::decode(&body[..]).unwrap().series.remove(0);
    let mut labels = BTreeMap::new();
    for LabelPair { name, value } in series.labels {
        assert!(name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_'), "{name}");
        assert!(name.len() <= 1024 && (1..=2048).contains(&value.len()));
        assert!(labels.insert(name, value).is_none(), "a label is repeated");
    }
    assert!(labels.len() <= 30 && labels.contains_key("__name__"));
    assert!(labels.contains_key("service_name"));
    Push { headers, labels, profile: series.samples.remove(0).raw_profile }
}
