//! A sweep's settings: speed against joules with its front, or speed alone where no energy was read.

use super::{BLUE, Chart, GREY, Illustration, Plot, Point, RED, Trace, axis};
use crate::judge::sweep::{Contender, Contest, Ranking};

pub fn of_ranking(ranking: &Ranking) -> Vec<Illustration> {
    let figure = |group| front(ranking, group).or_else(|| speeds(ranking, group));
    ranking.groups.iter().filter_map(figure).collect()
}

fn front(ranking: &Ranking, group: &Contest) -> Option<Illustration> {
    let cheapest = group.cheapest();
    let trace = |name, colour, joined, belongs: fn(&Contender) -> bool| {
        let points =
            group.entries.iter().enumerate().filter(|(_, entry)| belongs(entry)).filter_map(
                |(place, entry)| {
                    let (speed, joules) = group.point(entry)?;
                    let named = joined && (place == 0 || Some(place) == cheapest);
                    Some(Point { label: ranking.name(entry), named, ..Point::at(joules, speed) })
                },
            );
        Trace { joined, ..Trace::new(name, colour, points.rev().collect()) }
    };
    let traces = [
        trace("other settings", GREY, false, |entry| !entry.on_front && !entry.is_baseline()),
        trace("front", BLUE, true, |entry| entry.on_front),
        trace("baseline", RED, false, |entry| entry.is_baseline()),
    ];
    let [x, y] = match group.relative {
        true => [axis("energy", "× baseline"), axis("total decode", "× baseline")],
        false => [axis("energy", "J/token"), axis("total decode", "tok/s")],
    };
    Some(Illustration::chart(
        &format!("Speed against energy at {}", group.job()),
        "Up and to the left is better. No setting beats one on the front in both.",
        Chart::new(Plot::Points, x, y, traces)?,
    ))
}

fn speeds(ranking: &Ranking, group: &Contest) -> Option<Illustration> {
    let mut traces = [("settings", BLUE), ("baseline", RED)]
        .map(|(name, colour)| Trace::new(name, colour, Vec::new()));
    for (row, entry) in group.entries.iter().enumerate() {
        let range = (entry.speed.n > 1).then_some([entry.speed.min, entry.speed.max]);
        let point = Point { range, ..Point::at(row as f64, entry.speed.median) };
        traces[usize::from(entry.is_baseline())].points.push(point);
    }
    let chart =
        Chart::new(Plot::Intervals, axis("setting", ""), axis("total decode", "tok/s"), traces)?;
    let rows = group.entries.iter().map(|entry| ranking.name(entry)).collect();
    let caption = "All streams together. Median and range of the repeats.";
    Some(Illustration::chart(
        &format!("Speed at {}", group.job()),
        caption,
        Chart { rows, ..chart },
    ))
}
