//! Messages over the socket between sampcov and its tracer, each after its length.

use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;

use serde::Serialize;
use serde::de::DeserializeOwned;

const LENGTH_BYTES: usize = size_of::<u64>();

/// Works on a blocking socket, and on one that is not, where it keeps what cannot be sent yet.
pub struct Channel {
    socket: UnixStream,
    unsent: Vec<u8>,
    received: Vec<u8>,
}

impl Channel {
    pub fn new(socket: UnixStream) -> Self {
        Self { socket, unsent: Vec::new(), received: Vec::new() }
    }

    pub fn queue(&mut self, message: &impl Serialize) {
        let bytes = postcard::to_stdvec(message).expect("a message holds only plain data");
        self.unsent.extend((bytes.len() as u64).to_ne_bytes());
        self.unsent.extend(bytes);
    }

    /// Returns whether all that was queued has been sent.
    pub fn flush(&mut self) -> io::Result<bool> {
        while !self.unsent.is_empty() {
            match self.socket.write(&self.unsent) {
                Ok(sent) => drop(self.unsent.drain(..sent)),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(false),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(true)
    }

    /// The next messages, which may be none only if the socket does not block. Fails once the other
    /// side has gone.
    pub fn receive<T: DeserializeOwned>(&mut self) -> io::Result<Vec<T>> {
        let mut buffer = [0; 64 << 10];
        loop {
            match self.socket.read(&mut buffer) {
                Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
                Ok(count) => self.received.extend(&buffer[..count]),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(Vec::new()),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
            let messages = self.take_whole_messages()?;
            if !messages.is_empty() {
                return Ok(messages);
            }
        }
    }

    fn take_whole_messages<T: DeserializeOwned>(&mut self) -> io::Result<Vec<T>> {
        let (mut messages, mut rest) = (Vec::new(), &self.received[..]);
        while let Some((length, after)) = rest.split_first_chunk::<LENGTH_BYTES>()
            && let Some((message, after)) = after.split_at_checked(usize::from_ne_bytes(*length))
        {
            messages.push(postcard::from_bytes(message).map_err(io::Error::other)?);
            rest = after;
        }
        self.received.drain(..self.received.len() - rest.len());
        Ok(messages)
    }
}
