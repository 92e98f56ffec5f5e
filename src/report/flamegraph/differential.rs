//! A flame graph of what changed between two profiles.

use std::io::{self, Write};

use super::{Frame, narrowest_drawn, write_document};
use crate::analysis::Profile;
use crate::analysis::diff::{Pair, PairedCall, paired_calls};
use crate::text::figures::percent;

const LEGEND: &str = "red grew, blue shrank, grey is within noise; width is the mean share";

/// Widths are the mean of both shares, so that what is gone is drawn as well as what is new.
pub fn write(title: &str, profiles: Pair<&Profile>, out: &mut dyn Write) -> io::Result<()> {
    let calls = paired_calls(profiles);
    let width = |call: &PairedCall| (call.share.old + call.share.new) / 2.0;
    let too_narrow = narrowest_drawn(calls.iter().map(width).collect());
    let mut frames = Vec::new();
    // For each depth, where the next frame starts.
    let mut lefts = vec![0.0];
    for call in &calls {
        let depth = call.depth as usize;
        let left = lefts[depth];
        lefts.truncate(depth);
        lefts.extend([left + width(call), left]);
        if width(call) > too_narrow {
            let Pair { old, new } = call.share;
            frames.push(Frame {
                name: call.name,
                depth: call.depth,
                left,
                width: width(call),
                figures: format!(
                    "{} → {}, {:+.1} points",
                    percent(old),
                    percent(new),
                    100.0 * (new - old)
                ),
                colour: colour(call),
            });
        }
    }
    let out = &mut io::BufWriter::new(out);
    write_document(title, LEGEND, &frames, out)?;
    out.flush()
}

/// The deeper the colour, the greater the change for the frame's size.
fn colour(call: &PairedCall) -> String {
    if !call.has_moved {
        return "#e3e5e9".into();
    }
    let Pair { old, new } = call.share;
    let pale = (215.0 - 105.0 * (new - old).abs() / new.max(old)) as u8;
    let (red, green, blue) = if new > old { (255, pale, pale) } else { (pale, pale + 25, 255) };
    format!("#{red:02x}{green:02x}{blue:02x}")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::recording::fixture::Fixture;

    #[test]
    fn what_is_new_is_red_and_what_is_gone_is_blue_and_both_are_drawn() {
        let [old, new] = [("usage", 12), ("memcpy", 0)]
            .map(|stack| Profile::new(&Fixture::demo().samples("demo", &[stack], 1000).build()));
        let mut svg = Vec::new();
        write("demo", Pair { old: &old, new: &new }, &mut svg).unwrap();
        let svg = String::from_utf8(svg).unwrap();
        let frame = |title: &str| svg.lines().find(|line| line.contains(title)).unwrap();
        let gone = frame("usage (50.0% → 0.0%, -50.0 points)");
        assert!(gone.contains(r#"x="75.00000%" y="19" width="25.00000%""#), "{gone}");
        assert!(gone.contains("#6e87ff") && frame("memcpy (0.0% → 50.0%").contains("#ff6e6e"));
        assert!(frame("checksum (30.0% → 30.0%").contains("#e3e5e9"));
    }
}
