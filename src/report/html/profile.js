// Where the time went, as the views read it: in the whole report, or in the selected stretch.

/** The whole report's profile comes summed. @type {Profile} */
const wholeProfile = {
  hotspots: (grouping) => report.hotspots[grouping].map((spot) =>
    ({ ...spot, name: spot.function, short: shortNames.get(spot.function), path: spot.file ?? spot.module })),
  timeOf: (own) => own.whole,
  calls: () => functionData().calls,
  frames: () => embedded("flame-frames"),
  heat: (listing) => listing.wholeHeat,
  timeIn: (file) => file.self,
};

/** The one that is shown. */
let profile = wholeProfile;
