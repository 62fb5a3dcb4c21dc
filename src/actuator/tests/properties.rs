//! Seeded property tests: of the valves at the board's pins, and of the reply parsers.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use rmodbus::ModbusProto;
use rmodbus::client::ModbusRequest;

use super::rig::{ANSWERING, BOARDS, Cable, Rig, config};
use super::*;
use crate::actuator::emulator::Blast;
use crate::actuator::modbus::{self, find_reply};
use crate::actuator::pulse::frame::{Reply, Scanner};

const OUTPUTS: [u8; 4] = [1, 2, 3, 6];

#[derive(Clone, Debug)]
enum Step {
    /// So many pulses on one of the outputs, so far apart, each with more or less notice than is usual.
    Fire {
        lane: usize,
        count: usize,
        apart_ms: f64,
        ahead_ms: f64,
    },
    FireAll,
    Run(f64),
    Stall(f64),
    /// The cable fails as it is from now, while the next steps go on.
    Cable(Cable),
    Washdown(bool),
    RunEnable(bool),
    Reload {
        lanes: usize,
        pulse_share: f64,
        healthy: Option<u8>,
    },
}

fn steps(with_mishaps: bool) -> impl Strategy<Value = Vec<Step>> {
    let mishap = u32::from(with_mishaps);
    let cables = vec![Cable::Unplugged, Cable::Wedged, Cable::Deaf, Cable::Mute, Cable::Noisy];
    let step = prop_oneof![
        12 => (0..4usize, 1..40usize, 0.0..90.0, prop_oneof![Just(0.0), -60.0..200.0])
            .prop_map(|(lane, count, apart_ms, ahead_ms)| Step::Fire { lane, count, apart_ms, ahead_ms }),
        4 => Just(Step::FireAll),
        6 => (0.0..300.0).prop_map(Step::Run),
        2 => (1..=4usize, 0.5..1.0, select(vec![None, Some(4), Some(8)]))
            .prop_map(|(lanes, pulse_share, healthy)| Step::Reload { lanes, pulse_share, healthy }),
        3 * mishap => prop_oneof![0.0..20.0, 0.0..700.0].prop_map(Step::Stall),
        2 * mishap => select(cables).prop_map(Step::Cable),
        5 * mishap => Just(Step::Cable(Cable::Sound)),
        2 * mishap => prop::bool::weighted(0.3).prop_map(Step::Washdown),
        2 * mishap => prop::bool::weighted(0.7).prop_map(Step::RunEnable),
    ];
    vec(step, 1..50)
}

prop_compose! {
    fn configs()(
        protocol in select(BOARDS.to_vec()),
        baud in select(vec![19_200, 115_200]),
        pulse_ms in prop_oneof![40.0..80.0, 40.0..600.0f64],
        shortest_share in prop::option::of(0.0..0.5f64),
        min_gap_ms in prop::option::of(0.0..80.0f64),
        spare_ms in prop::option::of(90.0..500.0f64),
        max_duty_percent in prop_oneof![1.0..6.0, 1.0..=100.0f64],
    ) -> Config {
        let mut config = config(protocol, &OUTPUTS);
        config.actuator = ActuatorConfig {
            baud: Some(baud),
            pulse_ms,
            min_pulse_ms: shortest_share.map(|share| share * pulse_ms),
            min_gap_ms,
            max_on_ms: spare_ms.map(|spare_ms| pulse_ms + spare_ms),
            max_duty_percent,
            modbus_count_register: Some(0),
            ..config.actuator
        };
        config.plc.run_enable_input = (protocol != Protocol::Lcus).then_some(1);
        config
    }
}

type Span = (Instant, Instant);

/// What happened in one case.
struct History {
    rig: Rig,
    /// Of every configuration that was in force.
    limits: Vec<Limits>,
    /// When the host could not reach the board, with the time to find it again.
    outages: Vec<Span>,
    /// When a valve may rightly have been closed at once.
    cuts: Vec<Span>,
}

impl History {
    fn of(first: &Config, steps: &[Step], closes: bool) -> Self {
        let (rig, limits) = (Rig::new(first.clone()), vec![Limits::of(first, 1)]);
        let mut history = Self { rig, limits, outages: Vec::new(), cuts: Vec::new() };
        let mut failed_at = None;
        for step in steps.iter().chain([&Step::Cable(Cable::Sound)]) {
            history.take(step, first, &mut failed_at);
        }
        if closes {
            history.cuts.push((history.rig.now, history.rig.now + CLOSING));
            history.rig.close().unwrap();
        } else {
            history.rig.run(3000.0);
            assert!(history.rig.actuator.is_idle() && history.rig.actuator.is_ready());
        }
        history
    }

    fn take(&mut self, step: &Step, first: &Config, failed_at: &mut Option<Instant>) {
        let (began, rig) = (self.rig.now, &mut self.rig);
        match *step {
            Step::Fire { lane, count, apart_ms, ahead_ms } => (0..count).for_each(|_| {
                let pulse = rig.pulse(OUTPUTS[lane], ahead_ms);
                rig.actuator.fire(pulse, rig.now);
                rig.run(apart_ms);
            }),
            Step::FireAll => OUTPUTS.into_iter().for_each(|output| _ = rig.fire(output)),
            Step::Run(ms) => rig.run(ms),
            Step::Stall(ms) => {
                rig.stall(ms);
                self.outages.push((began, rig.now));
                self.cuts.push((began, rig.now + from_ms(100.0)));
            }
            Step::Cable(cable) => {
                rig.world().cable = cable;
                let outage = failed_at.take().map(|at| (at, began + DEAF + RETRY));
                self.outages.extend(outage);
                self.cuts.extend(outage);
                *failed_at = (cable != Cable::Sound).then_some(began);
            }
            Step::Washdown(is_on) => rig.actuator.set_washdown(is_on),
            Step::RunEnable(is_on) => rig.world().board.pins.inputs = is_on.into(),
            Step::Reload { lanes, pulse_share, healthy } => {
                let mut config = first.clone();
                config.lanes.truncate(lanes);
                config.actuator.pulse_ms *= pulse_share;
                config.plc.healthy_output = healthy;
                self.limits.push(Limits::of(&config, 1));
                rig.actuator.configure(Arc::new(config), began);
                rig.actuator.set_healthy(true);
                self.cuts.extend((first.actuator.protocol == Protocol::Pulse).then_some((began, began + DEAF)));
            }
        }
        // A wire that is too busy to read the run-enable input blocks too.
        let was_blocked = rig.answers.values().rev().take(80).any(|answer| *answer == Err(Miss::Blocked));
        if matches!(step, Step::Washdown(true) | Step::RunEnable(false)) || was_blocked {
            self.cuts.push((began, rig.now + 2 * DEAF));
        }
    }

    fn assert_limits_hold(&self, output: u8, is_board_timed: bool) {
        let least = |of: fn(&Limits) -> Duration| self.limits.iter().map(of).min().unwrap();
        let most = |of: fn(&Limits) -> Duration| self.limits.iter().map(of).max().unwrap();
        let (tick, duty) = (from_ms(if is_board_timed { 0.25 } else { 0.001 }), self.limits[0].duty);
        let overlap = |blast: &Blast, &(from, until): &Span| blast.until.min(until) - blast.from.max(from);
        // No host can close a valve that it cannot reach. A board that times its own pulses has no such excuse.
        let own_time = |blast: &Blast| {
            let outages = self.outages.iter().filter(|_| !is_board_timed).map(|outage| overlap(blast, outage));
            let excused = outages.filter(|time| !time.is_zero()).map(|time| time + most(|it| it.reserve)).sum();
            (blast.until - blast.from).saturating_sub(excused)
        };
        let blasts = self.rig.blasts(output);
        let mut debt_s = 0.0f64;
        for (index, blast) in blasts.iter().enumerate() {
            let was_cut = self.cuts.iter().any(|&(from, until)| blast.from <= until && blast.until >= from);
            assert!(was_cut || blast.until - blast.from + tick >= least(|it| it.shortest), "too short: {blast:?}");
            assert!(own_time(blast) <= most(|it| it.longest) + tick, "too long: {blast:?}");
            let rest = index.checked_sub(1).map_or(Duration::MAX / 2, |before| blast.from - blasts[before].until);
            // A port that comes unstuck gives all that it holds at once.
            let was_stuck =
                !is_board_timed && was_cut && self.outages.iter().any(|it| it.0 <= blast.from && blast.from <= it.1);
            assert!(was_stuck || rest + tick >= least(|it| it.gap), "a gap of {rest:?} before {blast:?}");
            let worked_s = own_time(blast).saturating_sub(tick).as_secs_f64();
            debt_s = (debt_s - rest.as_secs_f64() * duty).max(0.0) + worked_s * (1.0 - duty);
            assert!(debt_s <= most(|it| it.burst).as_secs_f64() * (1.0 - duty) + 1e-3, "over the duty: {blast:?}");
        }
    }
}

fn assert_safe(config: &Config, steps: &[Step], closes: bool) {
    let mut history = History::of(config, steps, closes);
    // An "off" may still be on the wire.
    history.rig.stall(if closes { 10.0 } else { 0.0 });
    assert!(OUTPUTS.iter().all(|&output| !history.rig.is_on(output)), "a valve is left on");
    assert!(!closes || history.rig.world().board.pins.is_all_off());
    assert_eq!(history.rig.answers.len() as u64, history.rig.fired, "not every pulse is answered");
    for output in OUTPUTS {
        history.assert_limits_hold(output, config.actuator.protocol == Protocol::Pulse);
    }
}

fn seeded() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Default::default() }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_orders_or_reloads_break_a_limit(config in configs(), steps in steps(false), closes: bool) {
        assert_safe(&config, &steps, closes);
    }

    #[test]
    fn outputs_end_off_and_within_limits_whatever_fails(config in configs(), steps in steps(true), closes: bool) {
        assert_safe(&config, &steps, closes);
    }

    #[test]
    fn a_pulse_that_is_confirmed_had_air(config in configs(), steps in steps(false)) {
        let History { rig, cuts, .. } = History::of(&config, &steps, false);
        for air in rig.answers.values().flatten() {
            let margin = from_ms(0.3);
            let was_cut = cuts.iter().any(|&(from, until)| air.from <= until && air.until >= from);
            let covers = |blast: &Blast| blast.from <= air.from + margin && blast.until + margin >= air.until;
            prop_assert!(was_cut || rig.blasts(air.output).iter().any(covers), "{air:?}");
        }
    }

    #[test]
    fn a_pulse_reply_is_found_after_any_bytes_and_not_with_a_bit_flipped(
        noise in vec(prop_oneof![any::<u8>(), Just(0x5A)], 0..100), fields: ([u8; 5], u16, u32, u32), bit in 0..144usize,
    ) {
        let ([sequence, result, version, outputs, inputs], levels, clock_us, count) = fields;
        let reply = Reply { sequence, result, version, outputs, inputs, levels, clock_us, count };
        let mut broken = reply.encode();
        broken[bit / 8] ^= 1 << (bit % 8);
        let last_in = |stream: &[u8]| {
            let mut scanner = Scanner::default();
            stream.iter().filter_map(|&byte| scanner.reply(byte)).last()
        };
        prop_assert_eq!(last_in(&broken), None);
        // One false start in 65,536 has a right checksum, and costs the frame that it overlaps.
        prop_assert_eq!(last_in(&[&noise[..], &broken, &reply.encode(), &reply.encode()].concat()), Some(reply));
    }

    #[test]
    fn a_modbus_reply_is_found_among_any_bytes_and_not_with_a_bit_flipped(
        noise in vec(prop_oneof![any::<u8>(), 0..5u8, Just(0x83)], 0..100), data: [u8; 4], bit in 0..72usize,
    ) {
        let (mut request, mut frame) = (ModbusRequest::new(1, ModbusProto::Rtu), Vec::new());
        request.generate_get_holdings(0, 2, &mut frame).unwrap();
        let mut board = emulator::Emulator::new(Protocol::Modbus, Instant::now());
        board.pins.encoder = Box::new(move |_| u32::from_be_bytes(data));
        let mut reply = board.hear(&frame, Instant::now()).unwrap();
        let stream = [&noise[..], &reply, &noise].concat();
        prop_assert_eq!(find_reply(&request, 9, &stream), Some(modbus::Reply::Data(&data)));
        reply[bit / 8] ^= 1 << (bit % 8);
        let stream = [noise, reply].concat();
        prop_assert_eq!(find_reply(&request, 9, &stream), None);
    }

    #[test]
    fn no_bytes_from_the_wire_make_a_board_ready(
        protocol in select(ANSWERING.to_vec()), chunks in vec(vec(any::<u8>(), 0..300), 1..20),
    ) {
        let mut rig = Rig::unopened(config(protocol, &OUTPUTS));
        rig.world().cable = Cable::Deaf;
        for chunk in chunks {
            rig.run(20.0);
            rig.hear(chunk);
            prop_assert!(!rig.actuator.is_ready());
        }
    }
}
