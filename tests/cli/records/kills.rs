//! SIGKILL at random moments, on one store.

use std::time::{Duration, Instant};

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use rusqlite::{Connection, OpenFlags};

use super::line::Line;
use crate::support::real_time;

const MOST_LOST: Duration = Duration::from_secs(2);

/// The fruit in the store, which must open, be sound, and agree with itself.
fn balanced_total(line: &Line) -> u64 {
    let total: u64 = line.lots().iter().map(|lot| lot["fruit"].as_u64().unwrap()).sum();
    let path = format!("file:{}?readonly_shm=1", line.records.join("records.db").display());
    let database = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI);
    let ask = "SELECT (SELECT * FROM pragma_integrity_check), (SELECT count(*) FROM fruit_row), count(*) FROM tally
        WHERE fruit != (SELECT count(*) FROM fruit_row WHERE tally = tally.id) OR fruit != listed";
    let found: (String, i64, i64) = database.unwrap().query_row(ask, [], |row| row.try_into()).unwrap();
    assert_eq!(found, ("ok".into(), total as i64, 0));
    assert!(!line.records.join("records-damaged-1.db").exists());
    total
}

fn kill(times: usize) {
    let (_alone, line, mut random) = (real_time(), Line::new("records"), Pcg64::seed_from_u64(1));
    let daemon = line.start();
    line.sorts(1);
    daemon.stop();
    let (mut total, mut worst) = (balanced_total(&line), Duration::ZERO);
    for round in 0..times {
        let daemon = line.start();
        // A write takes a thousandth of the time, so some rounds write without a pause. Others end while starting.
        let (is_hammered, longest_s) = [(false, 4.0), (true, 1.5), (false, 4.0), (true, 0.3)][round % 4];
        if longest_s > 1.0 {
            line.sorts(1);
        }
        let end = Instant::now() + Duration::from_secs_f64(random.random_range(0.0..longest_s));
        let (counted, lot) = std::thread::scope(|scope| {
            let asking = scope.spawn(|| {
                let (mut counted, mut lot) = (Vec::new(), None);
                while Instant::now() < end + Duration::from_millis(20) {
                    if let Some(client) = line.client() {
                        let fruit = client.status().ok().and_then(|status| status["ledger"]["fruit"].as_u64());
                        counted.extend(fruit.map(|fruit| (Instant::now(), fruit)));
                        if is_hammered && let Ok(started) = client.start_lot(&format!("round {round}")) {
                            lot = Some(started.number);
                            continue;
                        }
                    }
                    std::thread::sleep(Duration::from_millis(20));
                }
                (counted, lot)
            });
            std::thread::sleep(end.saturating_duration_since(Instant::now()));
            drop(daemon);
            asking.join().unwrap()
        });
        let before = std::mem::replace(&mut total, balanced_total(&line));
        let kept = total.checked_sub(before).expect("earlier fruit stays");
        let lost = counted.iter().find(|(_, fruit)| *fruit > kept).map_or(Duration::ZERO, |(at, _)| end - *at);
        assert!(lost <= MOST_LOST, "round {round} lost {lost:?}");
        assert!(line.lots()[0]["number"].as_i64() >= lot, "round {round} lost a lot that it had confirmed");
        worst = worst.max(lost);
    }
    for path in culler::frame::photo::list(&line.records).unwrap() {
        culler::frame::photo::read(&path).expect("no crop is torn");
    }
    println!("{times} kills, {total} fruit: the oldest that was lost had been counted {worst:.2?} before its kill");
}

#[test]
fn a_few_kills_leave_the_store_whole_and_lose_under_two_seconds() {
    kill(4);
}

#[test]
#[ignore = "needs ten minutes"]
fn two_hundred_kills() {
    kill(200);
}
