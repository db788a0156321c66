//! A sweep's settings: decode against joules with its front, and each speed alone.

use super::{Axis, Chart, Illustration, Plot, Point, Tone, Trace, axis};
use crate::judge::sweep::{BESIDE, Contender, Contest, Ranking};
use crate::record::Metric;

pub fn of_ranking(ranking: &Ranking) -> Vec<Illustration> {
    let of_group = |group: &Contest| {
        let others = BESIDE.into_iter().chain([Metric::TtftS]).filter(|&metric| metric != group.by);
        // The other speeds only for the job that the verdict is about, or a page would have dozens.
        let is_leading = ranking.leading().is_some_and(|leading| std::ptr::eq(leading, group));
        let metrics = [group.by].into_iter().chain(others.filter(|_| is_leading));
        let alone = metrics.filter_map(|metric| values(ranking, group, metric));
        Vec::from_iter(front(ranking, group).into_iter().chain(alone))
    };
    ranking.groups.iter().flat_map(of_group).collect()
}

fn settings_and_baseline() -> [Trace; 2] {
    [Trace::new("settings", Vec::new()), Trace::toned("baseline", Tone::Base)]
}

fn front(ranking: &Ranking, group: &Contest) -> Option<Illustration> {
    let cheapest = group.cheapest();
    let trace = |trace: Trace, joined, belongs: fn(&Contender) -> bool| {
        let points =
            group.entries.iter().enumerate().filter(|(_, entry)| belongs(entry)).filter_map(
                |(place, entry)| {
                    let (speed, joules) = group.point(entry)?;
                    let named = joined && (place == 0 || Some(place) == cheapest);
                    Some(Point { label: ranking.name(entry), named, ..Point::at(joules, speed) })
                },
            );
        Trace { joined, points: points.rev().collect(), ..trace }
    };
    let [settings, baseline] = settings_and_baseline();
    let traces = [
        trace(settings, false, |entry| !entry.on_front && !entry.is_baseline()),
        trace(Trace::toned("front", Tone::Good), true, |entry| entry.on_front),
        trace(baseline, false, |entry| entry.is_baseline()),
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

fn values(ranking: &Ranking, group: &Contest, metric: Metric) -> Option<Illustration> {
    let mut traces = settings_and_baseline();
    for (row, entry) in group.entries.iter().enumerate() {
        let Some(values) = entry.values(metric) else { continue };
        let range = (values.n > 1).then_some([values.min, values.max]);
        let point = Point { range, ..Point::at(row as f64, values.median) };
        traces[usize::from(entry.is_baseline())].points.push(point);
    }
    let about = metric.definition();
    let chart = Chart::new(Plot::Intervals, axis("setting", ""), Axis::of(metric), traces)?;
    let rows = group.entries.iter().map(|entry| ranking.name(entry)).collect();
    let caption = "All streams together. Median and range of the rounds.";
    Some(Illustration::chart(
        &format!("At {}: {}", group.job(), about.label),
        caption,
        Chart { rows, ..chart },
    ))
}
