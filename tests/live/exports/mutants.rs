//! The JSON of `sampcov mutate`, as its schema and Stryker's viewer see it.

use std::fs;
use std::path::Path;

use super::browser::Browser;
use super::have;
use crate::support::{Build, Outcome, Sandbox, skip};

/// Where `.ci/install` puts the npm packages.
const PACKAGES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/target/viewer/node_modules");

const VALIDATE: &str = "
    const ajv = new (require('ajv'))({ strict: false, validateFormats: false });
    const { schema } = require('mutation-testing-report-schema');
    if (!ajv.validate(schema, require('./mutants.json'))) throw new Error(ajv.errorsText());";

/// Waits until the viewer shows a link to the file.
const SHOWS_FILE: &str = "new Promise(done => {
    const text = node => node.nodeValue ??
        [...node.childNodes, ...(node.shadowRoot?.childNodes ?? [])].map(text).join(' ');
    const shown = () => text(document.querySelector('mutation-test-report-app'));
    setInterval(() => shown().includes('mutants.c') && done(shown()), 20);
})";

#[test]
fn the_report_fits_its_schema_and_opens_in_the_viewer() {
    if !have(&["chromium", "node"]) {
        return;
    }
    let viewer =
        Path::new(PACKAGES).join("mutation-testing-elements/dist/mutation-test-elements.js");
    if !viewer.exists() {
        return skip("the viewer is not installed; run .ci/install");
    }
    let (sandbox, program) = (Sandbox::new(), Build::new("mutants.c").flags(&["-O0"]).finish());
    let scope = ["--function=is_cheap", "--function=never_called"];
    let command = ["-o", "mutants.json", "--", program.path.to_str().unwrap()];
    sandbox.sampcov(&[&["mutate"], &scope[..], &command].concat()).success();
    Outcome::of(sandbox.command("node").env("NODE_PATH", PACKAGES).args(["-e", VALIDATE]))
        .success();

    let page = format!(
        "<meta charset=utf-8><script src='file://{}'></script><mutation-test-report-app>\
         </mutation-test-report-app><script>document.querySelector('mutation-test-report-app')\
         .report = {}</script>",
        viewer.display(),
        sandbox.read("mutants.json")
    );
    fs::write(sandbox.path("viewer.html"), page).unwrap();
    let mut browser = Browser::start(&sandbox);
    browser.open(&sandbox.path("viewer.html"), "");
    // The tests kill 4 of the 7 mutants.
    let shown = browser.eval(SHOWS_FILE);
    assert!(shown.as_str().unwrap().contains("57.14"), "{shown}");
}
