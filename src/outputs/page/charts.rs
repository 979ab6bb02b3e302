//! Small charts of one shard: a row for each replica, so that no line hides another's gap.

use std::time::Duration;

use maud::{Markup, html};

use crate::base::text::span;
use crate::model::view::{Table, View};
use crate::outputs::trends::{Measure, Point, Trends, WINDOW_SECONDS, seconds_at};

const WIDTH: f64 = 240.0;
const HEIGHT: f64 = 40.0;
/// Above and below the line, so that it is not cut at either end of its scale.
const MARGIN: f64 = 3.0;
const SHORTEST_SECONDS: u32 = 10;

/// Each with the least top of its scale, so that one second or one entry does not look like a peak.
const CHARTS: [(Measure, &str, u32); 3] = [
    (Measure::DelaySeconds, "Delay", 10),
    (Measure::Queue, "Queue", 10),
    (Measure::HeadroomUsedPercent, "Headroom", 100),
];

/// From, to, and the value meanwhile if it was seen.
type Spell = (u32, u32, Option<u32>);

pub fn charts(view: &View<'_>, table: &Table<'_>, trends: &Trends) -> Markup {
    let series: Vec<_> = table.replicas.iter().map(|replica| trends.of(table, replica)).collect();
    let end = seconds_at(view.now.moment);
    let first = series.iter().filter_map(|points| Some(points.first()?.at)).min().unwrap_or(end);
    let length = end.saturating_sub(first).clamp(SHORTEST_SECONDS, WINDOW_SECONDS);
    let axis = Axis { start: end.saturating_sub(length), end };
    html! {
        div.charts {
            @for (replica, points) in table.replicas.iter().zip(&series) {
                code { (replica.name) }
                @for (measure, title, least_top) in CHARTS {
                    @let top = series.iter().flatten().filter_map(|point| point.value(measure)).fold(least_top, u32::max);
                    (axis.chart(&axis.spells(points, measure), measure, title, top))
                }
            }
        }
        p.more {
            "The last " (span(Duration::from_secs(length.into()))) ". Shaded spells were not seen. A replica that is \
             away uses up its headroom, and at 0% it is marked lost."
        }
    }
}

struct Axis {
    start: u32,
    end: u32,
}

impl Axis {
    /// They cover the axis. A point may be later than its end, since the daemon goes on while a page is rendered.
    fn spells(&self, points: &[Point], measure: Measure) -> Vec<Spell> {
        let mut spells = vec![(self.start, self.end, None)];
        for point in points.iter().filter(|point| point.at <= self.end) {
            let (at, value) = (point.at.max(self.start), point.value(measure));
            match spells.last_mut() {
                Some(last) if last.2 == value => {}
                Some(last) if at == self.start => last.2 = value,
                Some(last) => {
                    last.1 = at;
                    spells.push((at, self.end, value));
                }
                None => {}
            }
        }
        spells
    }

    fn x(&self, at: u32) -> f64 {
        WIDTH * f64::from(at - self.start) / f64::from((self.end - self.start).max(1))
    }

    /// Steps, since a value holds until the next.
    fn line(&self, spells: &[Spell], y: impl Fn(u32) -> f64) -> String {
        let (mut path, mut is_drawing) = (String::new(), false);
        for &(from, to, value) in spells {
            if let Some(y) = value.map(&y) {
                path += &if is_drawing { format!("V{y:.1}") } else { format!("M{:.1} {y:.1}", self.x(from)) };
                path += &format!("H{:.1}", self.x(to));
            }
            is_drawing = value.is_some();
        }
        path
    }

    fn chart(&self, spells: &[Spell], measure: Measure, title: &str, top: u32) -> Markup {
        let is_headroom = matches!(measure, Measure::HeadroomUsedPercent);
        let y = |value: u32| {
            let share = f64::from(value) / f64::from(top);
            MARGIN + (HEIGHT - 2.0 * MARGIN) * if is_headroom { share } else { 1.0 - share }
        };
        let now = spells.last().and_then(|spell| spell.2);
        let worst = spells.iter().filter_map(|spell| spell.2).max().filter(|&worst| worst > now.unwrap_or(0));
        html! {
            figure {
                figcaption {
                    (title) " " strong { (now.map_or("unknown".to_owned(), |value| words(measure, value))) }
                    @if let Some(worst) = worst { " " span { "worst " (words(measure, worst)) } }
                }
                svg viewBox={ "0 0 " (WIDTH) " " (HEIGHT) } preserveAspectRatio="none" aria-hidden="true" {
                    @for &(from, to, _) in spells.iter().filter(|spell| spell.2.is_none()) {
                        @let width = (self.x(to) - self.x(from)).max(1.0);
                        rect.gap x=(format!("{:.1}", self.x(to) - width)) width=(format!("{width:.1}")) height=(HEIGHT) {}
                    }
                    path d=(self.line(spells, y)) {}
                }
            }
        }
    }
}

fn words(measure: Measure, value: u32) -> String {
    match measure {
        Measure::DelaySeconds => span(Duration::from_secs(value.into())),
        Measure::Queue => value.to_string(),
        Measure::HeadroomUsedPercent => format!("{}%", 100u32.saturating_sub(value)),
    }
}

#[test]
fn the_line_breaks_where_nothing_was_seen() {
    let spells = [(0, 10, None), (10, 20, Some(1)), (20, 30, Some(2)), (30, 40, None), (40, 240, Some(0))];
    let line = Axis { start: 0, end: 240 }.line(&spells, f64::from);
    assert_eq!(line, "M10.0 1.0H20.0V2.0H30.0M40.0 0.0H240.0");
}
