//! A run with few flags: what it shows on the way, and how it fits itself to the server.

use crate::rig::*;

fn first_column(ran: &Ran) -> Vec<&str> {
    let table = ran.stdout.lines().skip_while(|line| !line.starts_with("stage")).skip(2);
    table
        .map_while(|line| line.split(' ').next().filter(|it| it.starts_with(char::is_numeric)))
        .collect()
}

#[test]
fn a_row_goes_by_the_depth_that_it_reached_and_has_every_figure_at_the_window() {
    let case = Case::launching(&llama(9222, Model::Dense, "-c 4096 -np 1"));
    let ran = case.run("run --targets 2000,2k,32k --output-tokens 16").exits(0);
    assert_eq!(first_column(&ran), ["2,000", "2k", "4,076"]);
    let top = &ran.stages()[2];
    assert_eq!(top["effective_depth"], 4076);
    assert_eq!([&top["prefill_tps"]["n"], &top["ttft_s"]["n"]], [2, 2]);
}

#[test]
fn a_run_of_some_seconds_says_how_long_it_has_left() {
    let server = Scripted::openai(|_, completion| completion.claiming(50.0, 20.0).send());
    server.run("--targets 2k,4k,6k --no-recall").exits(0).says(" s left");
    let other = Scripted::openai(|_, completion| completion.claiming(50.0, 20.0).send());
    let flags = "--targets 6k --gate decode --output-tokens 16";
    Case::new().run(&format!("compare {} {} {flags}", server.url, other.url)).says("; at least ");
}

#[test]
fn the_default_targets_give_a_curve_in_a_small_window() {
    let case = Case::launching(&llama(9222, Model::Dense, "-c 8192 -np 1"));
    let ran = case.run("run --output-tokens 16").exits(0);
    assert_eq!(first_column(&ran), ["0", "2k", "4k", "8,172"]);
    let (rows, folder) = (ran.stages(), quoted(&ran.folder));
    assert_eq!(case.plain(&format!("report {folder}"), "out0").exits(0).stages(), rows);
}

#[test]
fn a_budget_that_nothing_fits_gives_one_row_and_says_what_is_missing() {
    let server = Scripted::openai(|_, completion| completion.claiming(1.0, 4.0).send());
    let ran = Case::new().run(&format!("run {} --budget 1ms", server.url)).exits(0).says(
        "To fit 1 ms, the run left out depth 32k, 64k and 128k; cut replies from 256 to as few as \
         32",
    );
    assert_eq!(first_column(&ran), ["0"]);
    server.run("--budget 5m --targets max").exits(2).says("name a depth instead");
}
