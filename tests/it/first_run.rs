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
    let ran = case.run("run --targets 2000,2k,32k --output-tokens 16").exits(0).says(" left");
    assert_eq!(first_column(&ran), ["2,000", "2,048", "4,076"]);
    let top = &ran.stages()[2];
    assert_eq!(top["effective_depth"], 4076);
    assert_eq!([&top["prefill_tps"]["n"], &top["ttft_s"]["n"]], [2, 2]);
}
