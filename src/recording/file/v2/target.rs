//! What all runs and modules share: the scope and the tree of stacks.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Importance, Malformed, Section};
use crate::arch::address::ElfAddress;
use crate::recording::{self as live, Choice, FrameId, ModuleIndex, Recording, StackId};

#[derive(Serialize, Deserialize)]
pub struct Scope {
    modules: Vec<String>,
    include: Vec<String>,
    exclude: Vec<String>,
    functions: Vec<String>,
    patch: Option<Vec<(String, Vec<u32>)>>,
}

/// For each file of the scope's patch, each line's number and the CRC-32 of its text.
#[derive(Serialize, Deserialize)]
pub struct PatchText(BTreeMap<String, Vec<(u32, u32)>>);

#[derive(Serialize, Deserialize)]
pub struct Stacks {
    frames: Vec<Frame>,
    /// Each stack's caller, which comes before it, and its innermost frame.
    nodes: Vec<(Option<u32>, u32)>,
}

#[derive(Serialize, Deserialize)]
enum Frame {
    Code { module: u32, address: u64 },
    Named(Arc<str>),
}

impl Section for Scope {
    type Owner = Recording;
    const NAME: &str = "scope";
    const IMPORTANCE: Importance = Importance::Essential;

    fn save(recording: &Recording) -> Self {
        let Choice { modules, include, exclude, functions, patch, .. } = recording.scope.clone();
        Self { modules, include, exclude, functions, patch }
    }

    fn load(self, recording: &mut Recording) -> Result<(), Malformed> {
        let Self { modules, include, exclude, functions, patch } = self;
        recording.scope =
            Choice { modules, include, exclude, functions, patch, ..Choice::default() };
        Ok(())
    }
}

impl Section for PatchText {
    type Owner = Recording;
    const NAME: &str = "patch-text";
    const IMPORTANCE: Importance = Importance::Notable;

    fn save(recording: &Recording) -> Self {
        Self(recording.scope.fingerprints.clone())
    }

    fn load(self, recording: &mut Recording) -> Result<(), Malformed> {
        recording.scope.fingerprints = self.0;
        Ok(())
    }
}

impl Section for Stacks {
    type Owner = Recording;
    const NAME: &str = "stacks";
    const IMPORTANCE: Importance = Importance::Essential;

    fn save(Recording { stacks, .. }: &Recording) -> Self {
        let frames = stacks.frames().map(|frame| match frame {
            live::Frame::Code { module, address } => {
                Frame::Code { module: module.0, address: address.0 }
            }
            live::Frame::Named(name) => Frame::Named(name.clone()),
        });
        let nodes = stacks.nodes().map(|(caller, frame)| (caller.map(|it| it.0), frame.0));
        Self { frames: frames.collect(), nodes: nodes.collect() }
    }

    fn load(self, recording: &mut Recording) -> Result<(), Malformed> {
        let frames = self.frames.into_iter().map(|frame| match frame {
            Frame::Code { module, address } => {
                live::Frame::Code { module: ModuleIndex(module), address: ElfAddress(address) }
            }
            Frame::Named(name) => live::Frame::Named(name),
        });
        let nodes =
            self.nodes.into_iter().map(|(caller, frame)| (caller.map(StackId), FrameId(frame)));
        recording.stacks = live::Stacks::from_lists(frames, nodes);
        Ok(())
    }
}
