use std::time::{Duration, Instant};

use crate::config::AlarmsConfig;
use crate::line::{Fate, FruitId, Judgement, Miss, Record};
use crate::name::Name;
use crate::service::alarms::{Alarm, Counts};
use crate::sim::draw::Dice;

#[derive(Clone, Copy)]
struct Feed {
    lanes: usize,
    cracked: f32,
    unjudged: f32,
    missed: f32,
    miss: Miss,
    is_at_fault: bool,
}

const USUAL: Feed =
    Feed { lanes: 3, cracked: 0.05, unjudged: 0.01, missed: 0.005, miss: Miss::Late, is_at_fault: false };

struct Line(Counts, Instant, Dice);

impl Line {
    fn new() -> Self {
        Self(Counts::new(AlarmsConfig::default()), Instant::now(), Dice::new(1, 0))
    }

    /// Sorts twenty fruit a second. Returns the alarms after each second.
    fn sorts(&mut self, feed: Feed, seconds: usize) -> Vec<Vec<Alarm>> {
        let Self(counts, now, dice) = self;
        let second = |_| {
            *now += Duration::from_secs(1);
            for _ in 0..20 {
                let judgement = dice.weighted(&[
                    (Judgement::Cracked, feed.cracked),
                    (Judgement::Unjudged, feed.unjudged),
                    (Judgement::Intact, 1.0 - feed.cracked - feed.unjudged),
                ]);
                let exit = Name::from("reject").ok().filter(|_| judgement != Judgement::Intact);
                let fired = if dice.chance(feed.missed) { Fate::Missed(feed.miss) } else { Fate::Rejected };
                let record = Record {
                    fruit: FruitId(0),
                    lane: Some(dice.between(0.0, feed.lanes as f32) as usize),
                    judgement,
                    class: Name::default(),
                    grade: None,
                    exit,
                    is_swept: false,
                    score: None,
                    views: 1,
                    diameter_mm: 30.0,
                    crossed_at: *now,
                    fate: exit.map_or(Fate::Passed, |_| fired),
                };
                counts.count(&record, *now);
            }
            counts.alarms(feed.is_at_fault, *now)
        };
        (0..seconds).map(second).collect()
    }

    fn after(&mut self, feed: Feed, seconds: usize) -> Vec<Alarm> {
        self.sorts(feed, seconds).pop().unwrap()
    }
}

#[test]
fn a_shift_raises_nothing_with_good_fruit_bad_fruit_or_unfed_lanes() {
    let flawless = Feed { cracked: 0.0, unjudged: 0.0, ..USUAL };
    for feed in [USUAL, flawless, Feed { cracked: 0.35, ..USUAL }, Feed { lanes: 1, ..USUAL }] {
        assert_eq!(Line::new().sorts(feed, 8 * 3600).concat().first(), None);
    }
}

#[test]
fn each_trouble_is_raised_and_ends_with_it_or_with_a_long_pause() {
    type Expected = fn(&Alarm) -> bool;
    let troubles: [(Feed, Expected); 5] = [
        (Feed { unjudged: 0.2, ..USUAL }, |it| matches!(it, Alarm::Unjudged { percent: 12..=28 })),
        (Feed { missed: 0.5, ..USUAL }, |it| matches!(it, Alarm::Missed { percent: 20..=60 })),
        (Feed { cracked: 0.8, ..USUAL }, |it| matches!(it, Alarm::Runaway { percent: 70..=90 })),
        (Feed { cracked: 0.001, unjudged: 0.0, ..USUAL }, |it| matches!(it, Alarm::Collapsed { usual_gap: 12..=25 })),
        (Feed { lanes: 2, ..USUAL }, |it| *it == Alarm::QuietLane(3)),
    ];
    for (trouble, is_expected) in troubles {
        let mut line = Line::new();
        for _ in 0..2 {
            assert_eq!(line.after(USUAL, 300), []);
            let alarms = line.after(trouble, 60);
            assert!(alarms.len() == 1 && is_expected(&alarms[0]), "{alarms:?}");
        }
        assert_eq!(line.0.alarms(false, line.1 + Duration::from_secs(121)), []);
    }
}

#[test]
fn misses_that_a_fault_or_an_interlock_has_reported_do_not_outlast_it() {
    let all_missed = Feed { missed: 1.0, ..USUAL };
    for feed in
        [Feed { miss: Miss::Actuator, is_at_fault: true, ..all_missed }, Feed { miss: Miss::Blocked, ..all_missed }]
    {
        let mut line = Line::new();
        line.sorts(feed, 60);
        assert_eq!(line.after(USUAL, 1), []);
    }
}
