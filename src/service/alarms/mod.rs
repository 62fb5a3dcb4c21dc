//! What a technician would want to hear of before fruit is lost. An alarm changes the state, and nothing else.
//!
//! [`Scene`] and [`Counts`] read no clock and do no I/O: they are given frames, fruit and the time.

mod alarm;
mod counts;
mod heat;
mod scene;
mod specks;
mod strangers;

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crate::daemon::{Daemon, Event, State};
use crate::sync::lock;
use alarm::Alarm;
use counts::Counts;
use scene::Scene;

/// What fruit showed is forgotten this long after it. A line that is stopped for an alarm gives no more fruit to
/// clear it with.
const MEMORY: Duration = Duration::from_secs(120);

pub(super) fn attach(daemon: &mut Daemon) {
    let seen = Arc::new(Mutex::new(scene::Alarms::new()));
    let (mut scene, published) = (Scene::default(), seen.clone());
    daemon.watch(move |look| {
        if scene.look(look, look.exposed_at.elapsed())
            && let Ok(mut published) = published.try_lock()
        {
            *published = scene.alarms(&look.config.alarms);
        }
    });

    let (handle, mut counts, mut raised) = (daemon.handle(), None, Vec::<Alarm>::new());
    daemon.listen(move |event| match (event, &mut counts) {
        // New settings make for new rates, and a reload is how a change in the feed is accepted.
        (Event::Settings(settings), _) => counts = Some(Counts::new(settings.config.alarms)),
        (Event::Fruit(record), Some(counts)) => counts.count(record, Instant::now()),
        (Event::Status(status), Some(counts)) => {
            let mut alarms = counts.alarms(status.state == State::Fault, Instant::now());
            alarms.extend(lock(&seen).iter());
            let ended = raised.iter().filter(|old| alarms.iter().all(|alarm| alarm.part() != old.part()));
            ended.for_each(|alarm| handle.report(alarm.part(), None));
            let new = alarms.iter().filter(|alarm| !raised.contains(alarm));
            new.for_each(|alarm| handle.report(alarm.part(), alarm.condition()));
            raised = alarms;
        }
        (_, None) => {}
    });
    heat::watch(daemon.handle());
}

/// Comes on once the votes for it lead by `LEAD`, and goes off only when that lead is all gone.
#[derive(Clone, Copy, Default)]
struct Latch<const LEAD: u8> {
    lead: u8,
    is_on: bool,
}

impl<const LEAD: u8> Latch<LEAD> {
    fn vote(&mut self, is_for: bool) {
        self.lead = if is_for { LEAD.min(self.lead + 1) } else { self.lead.saturating_sub(1) };
        self.is_on = self.lead == LEAD || self.is_on && self.lead > 0;
    }
}

#[cfg(test)]
mod tests;
