//! What a recording means. The dashboard and every report read the same analysis.

pub mod profile;
