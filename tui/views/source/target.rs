//! What the source view is to show.

use sampcov::analysis::profile::{Grouping, Spot};

use crate::tui::lens::Lens;
use crate::tui::picture::Picture;

#[derive(Clone, Default, PartialEq, Eq)]
pub enum Target {
    /// The hottest line in scope, or else of all. Without a profile, the first function that ran.
    #[default]
    Hottest,
    /// The hottest line of a hotspot. If that is library code that was inlined into code in scope,
    /// the line that it was inlined into, since that is the one that the user can change.
    Inside(Grouping, Spot),
    /// The hottest line of the function that this line spends most time calling.
    Callee(Spot),
    Exactly(Spot),
}

impl Target {
    /// `None` if there are no samples to choose by.
    pub fn resolve(self, picture: &Picture, lens: &Lens) -> Option<Spot> {
        match self {
            Self::Exactly(spot) => Some(spot),
            Self::Inside(grouping, spot) => {
                let spot = hottest_part(lens, grouping, spot);
                Some(in_scope(picture, &spot).unwrap_or(spot))
            }
            Self::Callee(line) => {
                let mut lines = lens.profile.hotspots(Grouping::Line).iter();
                let index = lines.position(|hotspot| hotspot.spot.source == line.source);
                let callees =
                    index.map(|index| lens.profile.neighbours(Grouping::Line, index).callees);
                let hottest =
                    callees.into_iter().flatten().find(|(callee, _)| callee.module.is_some());
                Some(
                    hottest
                        .map_or(line, |(callee, _)| hottest_part(lens, Grouping::Function, callee)),
                )
            }
            Self::Hottest => {
                let hot = || lens.profile.hotspots(Grouping::Address).iter().map(|it| &it.spot);
                let own = hot().find_map(|spot| in_scope(picture, spot));
                let any = own.or_else(|| hot().find(|spot| spot.module.is_some()).cloned());
                any.or_else(|| first_covered(picture).filter(|_| picture.vitals.samples == 0))
            }
        }
    }
}

fn first_covered(picture: &Picture) -> Option<Spot> {
    let coverage = &picture.coverage;
    let mut covered = coverage.functions.iter().filter(|function| function.status.is_covered());
    covered.find_map(|function| {
        let (file, line) = function.place?;
        let source = Some((coverage.files[file].path.as_str().into(), line));
        let (name, module) = (function.name.as_str().into(), Some(function.module));
        Some(Spot { name, module, source, address: None })
    })
}

fn hottest_part(lens: &Lens, grouping: Grouping, spot: Spot) -> Spot {
    let parts = lens.find(grouping, &spot).map(|index| lens.parts(grouping, index));
    parts.into_iter().flatten().next().map_or(spot, |part| part.spot)
}

/// The spot itself, or the nearest place in scope that it was inlined into.
fn in_scope(picture: &Picture, spot: &Spot) -> Option<Spot> {
    let chain = picture.recording[spot.module?].places.get(spot.address?);
    let sources =
        chain.filter_map(|location| location.source).map(|(file, line)| (file.clone(), line));
    // An instruction may have no line, and still have been inlined at one.
    let is_inside = |source: &(_, _)| spot.source.as_ref().is_some_and(|own| own != source);
    let mut outward = sources.skip_while(is_inside);
    let source = outward.find(|(file, _)| picture.coverage.file(file).is_some())?;
    Some(Spot { source: Some(source), ..spot.clone() })
}
