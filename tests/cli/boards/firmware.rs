//! The compiled firmware in simavr. Every time here is simulated time, in µs.

use std::io::{Read, Write};
use std::process::Command;
use std::time::Duration;

use culler::actuator::pulse::frame::{BYTES, By, Fire, Reply, Request, Scanner, result};
use rustix::process::Signal;
use serialport::TTYPort;

use super::rig::{Peer, Sorter, built, wait_for};
use crate::support::real_time;

/// 0.1 mm a count, at the film's 80 mm/s.
const COUNTS_PER_S: &str = "800";
const HEALTHY: i64 = 1 << 7;

/// `active` is "high" or "low", which is also the kind of event that tells which outputs are on.
struct Uno {
    peer: Peer,
    active: &'static str,
}

/// From and until.
type Span = (i64, i64);

impl Uno {
    fn start(active: &'static str) -> Self {
        let image = built(&format!("active-{active}.elf"));
        Self { peer: Peer::start(Command::new(built("uno")).arg(image).arg(COUNTS_PER_S)), active }
    }

    fn on(&self) -> i64 {
        self.peer.last(self.active).map_or(0, |(_, outputs)| outputs)
    }

    fn now(&self) -> i64 {
        self.peer.last("count").map_or(0, |(at, _)| at)
    }

    fn wait(&self, us: i64) {
        let until = self.now() + us;
        wait_for("simulated time", || (self.now() > until).then_some(()));
    }

    fn blasts(&self, output: u8) -> Vec<Span> {
        let (mut blasts, mut since) = (Vec::new(), None);
        for (_, at, on) in self.peer.events().into_iter().filter(|event| event.0 == self.active) {
            match on >> (output - 1) & 1 {
                1 => since = since.or(Some(at)),
                _ => blasts.extend(since.take().map(|from| (from, at))),
            }
        }
        blasts
    }

    /// What the orders that the board took should do to an output, read from the bytes on the wire.
    fn plan(&self, output: u8) -> Vec<(By, Span)> {
        let events = self.peer.events();
        let (mut requests, mut replies) = (Scanner::default(), Scanner::default());
        let (mut asked, mut plan, mut boot_us) = ([None; 256], Vec::<(By, Span)>::new(), None);
        for (kind, at, byte) in &events {
            if kind == "in"
                && let Some((sequence, request)) = requests.request(*byte as u8)
            {
                asked[usize::from(sequence)] = request.map(|request| (*at, request));
            }
            let Some(reply) = (kind == "out").then(|| replies.reply(*byte as u8)).flatten() else { continue };
            let (at, request) = asked[usize::from(reply.sequence)].unwrap();
            // Taken once, so that a clock that runs at the wrong rate shows.
            let boot_us = *boot_us.get_or_insert(at - i64::from(reply.clock_us));
            match request {
                Request::Fire(fire) if fire.output == output && reply.result == result::DONE => {
                    let reached = events.iter().find(|event| event.0 == "count" && event.2 == i64::from(fire.start));
                    let by_count = reached.map_or(i64::MAX / 2, |event| event.1);
                    let from = if fire.by == By::Clock { boot_us + i64::from(fire.start) } else { by_count }.max(at);
                    plan.push((fire.by, (from, from + i64::from(fire.length_us))));
                }
                // What a reset or a lapse cuts short is no longer planned.
                Request::Reset => plan.retain(|(_, span)| span.1 < at - 300_000),
                _ => {}
            }
        }
        plan
    }
}

fn sorts_and_is_safe_when_the_daemon_is_killed(active: &'static str, by: By, settings: &str) {
    let _alone = real_time();
    let mut uno = Uno::start(active);
    let common = "actuator.protocol=pulse actuator.pulse_ms=100 actuator.max_on_ms=9000 plc.healthy_output=8";
    let mut sorter = Sorter::start(&uno.peer.port(), &format!("{common} plc.run_enable_input=6 {settings}"));
    sorter.reports("run-enable input is off");
    assert!(uno.peer.events().iter().all(|event| event.0 != active), "an output was on before its time");
    uno.peer.set_inputs(1 << 5);
    sorter.rejects(8);
    uno.wait(200_000);

    let (mut worst_us, mut pulses) = (0, 0);
    for output in [1, 2] {
        let (now, plan) = (uno.now(), uno.plan(output));
        let blasts = uno.blasts(output);
        for (planned_by, (from, until)) in plan.into_iter().filter(|(_, span)| span.1 < now - 300_000) {
            let errors = blasts.iter().map(|blast| (blast.0 - from).abs().max((blast.1 - until).abs()));
            worst_us = worst_us.max(errors.min().unwrap());
            pulses += usize::from(planned_by == by);
        }
    }
    println!("active-{active}, {by:?}: the worst edge of {pulses} pulses is {worst_us} µs from the plan");
    assert!(pulses >= 4 && worst_us <= 1000);

    let client = sorter.client();
    wait_for("a long pulse, and the healthy output", || {
        let _ = client.fire(1, Duration::from_secs(3));
        (uno.on() & (HEALTHY | 1) == HEALTHY | 1).then_some(())
    });
    sorter.end(Signal::KILL);
    uno.wait(400_000);
    let ((last_byte_at, _), (off_at, on)) = (uno.peer.last("in ").unwrap(), uno.peer.last(active).unwrap());
    println!("after SIGKILL, every output is off {} ms after the daemon's last byte", (off_at - last_byte_at) / 1000);
    assert!(on == 0 && off_at - last_byte_at <= 250_000);
}

#[test]
#[ignore = "needs simavr and the firmware: .ci/checks/boards"]
fn by_its_clock_on_active_high_drivers() {
    sorts_and_is_safe_when_the_daemon_is_killed("high", By::Clock, "");
}

#[test]
#[ignore = "needs simavr and the firmware: .ci/checks/boards"]
fn by_its_encoder_on_active_low_drivers() {
    sorts_and_is_safe_when_the_daemon_is_killed("low", By::RisingCount, "belt.speed=encoder encoder.mm_per_count=0.1");
}

/// Sends everything at once, so that a test that is held up does not let the board lapse in between.
fn exchange(port: &mut TTYPort, noise: &[u8], requests: &[Request]) -> Vec<Reply> {
    let frames = requests.iter().zip(0..).flat_map(|(request, sequence)| request.encode(sequence));
    port.write_all(&noise.iter().copied().chain(frames).collect::<Vec<_>>()).unwrap();
    let (mut heard, mut scanner) = (vec![0; BYTES * requests.len()], Scanner::default());
    port.read_exact(&mut heard).unwrap();
    heard.into_iter().filter_map(|byte| scanner.reply(byte)).collect()
}

#[test]
#[ignore = "needs simavr and the firmware: .ci/checks/boards"]
fn it_keeps_its_limits_whatever_the_host_asks() {
    let uno = Uno::start("high");
    let port = serialport::new(uno.peer.port().to_string_lossy(), 115_200).timeout(Duration::from_secs(60));
    let port = &mut port.open_native().unwrap();
    // The count has passed 0, so these are due at once.
    let fire = |output, length_us, slack| Fire { output, by: By::RisingCount, start: 0, length_us, slack };
    let [now, late] = [u32::MAX, 0].map(|slack| move |output, length_us| Request::Fire(fire(output, length_us, slack)));
    let limit = |output, longest_us| Request::Limit { output, longest_us, gap_us: 30_000 };
    let never = Request::Fire(Fire { by: By::FallingCount, ..fire(3, 1000, 0) });
    let mut broken = Request::Reset.encode(0);
    broken[9] ^= 1;
    uno.wait(20_000);

    let mut script = vec![
        (limit(3, 50_000), result::LAPSED),
        (Request::Reset, result::DONE),
        (now(3, 10_000), result::REFUSED),
        (limit(9, 50_000), result::REFUSED),
        (limit(3, u32::MAX), result::REFUSED),
        (limit(3, 50_000), result::DONE),
        (limit(4, 50_000), result::DONE),
        (Request::Beat { healthy: 3 }, result::REFUSED),
        (late(3, 10_000), result::LATE),
        (now(3, u32::MAX), result::DONE),
        (now(3, u32::MAX), result::DONE),
        (now(4, 500), result::DONE),
        (now(4, 5000), result::DONE),
    ];
    script.extend([(Request::Beat { healthy: 0 }, result::DONE); 40]);
    script.extend([(never, result::DONE); 48]);
    script.push((never, result::FULL));
    let (requests, expected): (Vec<_>, Vec<_>) = script.into_iter().unzip();
    let replies = exchange(port, &[&broken[..], &[0xA5, 0xA5, 0]].concat(), &requests);
    assert_eq!(replies.iter().map(|reply| reply.result).collect::<Vec<_>>(), expected);

    uno.wait(250_000);
    assert_eq!(exchange(port, &[], &[now(3, 10_000)])[0].result, result::LAPSED);
    let ([cut], [first, second]) = (&uno.blasts(3)[..], &uno.blasts(4)[..]) else { panic!("{:?}", uno.blasts(4)) };
    for (found_us, planned_us) in [(cut.1 - cut.0, 50_000), (second.0 - first.1, 30_000), (second.1 - second.0, 5000)] {
        assert!((found_us - planned_us).abs() < 400, "{found_us} µs for {planned_us}");
    }
}
