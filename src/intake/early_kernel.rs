//! The kernel takes a tenth of a second to list its functions. Meanwhile its samples wait here, and
//! the others go on to the screen.

use std::thread::{self, JoinHandle};

use crate::capture::Sample;
use crate::space::KernelNames;
use crate::unwind::Unwound;

pub struct EarlyKernelSamples {
    /// `None` if no thread could be started.
    reader: Option<JoinHandle<KernelNames>>,
    samples: Vec<(Sample, Unwound)>,
}

impl EarlyKernelSamples {
    pub fn start() -> Self {
        let reader = thread::Builder::new().name("kernel names".into()).spawn(KernelNames::read);
        Self { reader: reader.ok(), samples: Vec::new() }
    }

    pub fn hold(&mut self, sample: &Sample, stack: &Unwound) {
        self.samples.push((Sample { stack: Vec::new(), ..sample.clone() }, stack.clone()));
    }

    pub fn is_ready(&self) -> bool {
        self.reader.as_ref().is_none_or(JoinHandle::is_finished)
    }

    pub fn finish(self) -> (KernelNames, Vec<(Sample, Unwound)>) {
        let names = self.reader.and_then(|reader| reader.join().ok());
        (names.unwrap_or_else(KernelNames::read), self.samples)
    }
}
