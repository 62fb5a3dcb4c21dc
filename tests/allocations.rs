//! After warm-up, none of our own code allocates between capture and pulse.
//!
//! The real daemon sorts the virtual conveyor under an allocator that notes the stack of every allocation on
//! the sorting threads. Each is then put down to the innermost frame that is not the standard library's.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use culler::config::{Config, Source};
use culler::sim::conveyor::{Conveyor, Plan, crop};
use culler::sim::draw::Dice;

/// By the start of their names. The last is the built-in engine's pool.
const SORTING_THREADS: [&str; 5] = ["camera", "vision", "line", "actuator", "rten"];
const DEPTH: usize = 24;
const FRUIT: usize = 24;
/// The count runs from when the first of these has landed until the second has.
const COUNTED: std::ops::Range<usize> = 6..FRUIT - 2;

static IS_COUNTING: AtomicBool = AtomicBool::new(false);
static STACKS: Mutex<BTreeMap<[usize; DEPTH], u64>> = Mutex::new(BTreeMap::new());

thread_local! {
    /// Keeps the counter from counting itself.
    static IS_NOTING: Cell<bool> = const { Cell::new(false) };
    static IS_CONTROL: Cell<bool> = const { Cell::new(false) };
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every call is passed on to the system's allocator unchanged. The default `realloc` and
// `alloc_zeroed` go through `alloc`.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if (IS_COUNTING.load(Ordering::Relaxed) || IS_CONTROL.get()) && !IS_NOTING.replace(true) {
            note_stack();
            IS_NOTING.set(false);
        }
        // SAFETY: the caller's promises are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: `alloc` got it from the same allocator.
        unsafe { System.dealloc(pointer, layout) }
    }
}

fn note_stack() {
    let is_sorting = || {
        std::thread::current().name().is_some_and(|name| SORTING_THREADS.iter().any(|start| name.starts_with(start)))
    };
    if IS_CONTROL.get() || is_sorting() {
        let (mut stack, mut depth) = ([0; DEPTH], 0);
        backtrace::trace(|frame| {
            stack[depth] = frame.ip() as usize;
            depth += 1;
            depth < DEPTH
        });
        *STACKS.lock().unwrap().entry(stack).or_default() += 1;
    }
}

/// `culler` with the place, or a library's name.
fn culprit(stack: &[usize]) -> String {
    const PLUMBING: [&str; 9] =
        ["std", "core", "alloc", "hashbrown", "backtrace", "allocations", "__rustc", "anyhow", ""];
    let mut owners = Vec::new();
    for &address in stack.iter().filter(|&&address| address != 0) {
        backtrace::resolve(address as *mut _, |symbol| {
            let file = symbol.filename().map(|file| file.to_string_lossy()).unwrap_or_default();
            let name = symbol.name().map(|name| format!("{name:#}")).unwrap_or_default();
            // Libraries are built without debug information, and show only a symbol.
            owners.push(if let Some(ours) = file.strip_prefix(concat!(env!("CARGO_MANIFEST_DIR"), "/src/")) {
                format!("culler {ours}:{}", symbol.lineno().unwrap_or_default())
            } else if let Some((_, path)) = file.split_once("/registry/src/") {
                path.split('/')
                    .nth(1)
                    .and_then(|folder| folder.rsplit_once('-'))
                    .unwrap_or_default()
                    .0
                    .replace('-', "_")
            } else if file.is_empty() {
                name.trim_start_matches(['<', '&']).split_once("::").unwrap_or_default().0.to_owned()
            } else {
                String::new()
            });
        });
    }
    owners.into_iter().find(|owner| !PLUMBING.contains(&owner.as_str())).unwrap_or_else(|| "culler, or unknown".into())
}

fn take_counts() -> BTreeMap<String, u64> {
    let mut counts = BTreeMap::new();
    for (stack, count) in std::mem::take(&mut *STACKS.lock().unwrap()) {
        *counts.entry(culprit(&stack)).or_default() += count;
    }
    counts
}

#[test]
fn our_code_allocates_nothing_from_capture_to_pulse() {
    IS_CONTROL.set(true);
    std::hint::black_box(Config::default());
    IS_CONTROL.set(false);
    let control = take_counts();
    assert!(control.keys().any(|owner| owner.starts_with("culler config/")), "the counter is blind: {control:?}");

    let settings = [
        "belt.speed_mm_s=160",
        "lane.nozzle_mm=300",
        "camera.fps=10",
        "actuator.pulse_ms=100",
        "camera.width=960",
        "camera.height=320",
    ];
    let source = Source { overrides: settings.map(String::from).into(), ..Source::default() };
    let dice = &mut Dice::new(1, 0);
    let conveyor = Conveyor::new(source, crop::drawn(FRUIT, dice), &Plan { count: FRUIT, ..Plan::default() }).unwrap();
    let (bins, status) =
        conveyor.run(|landed| IS_COUNTING.store(COUNTED.contains(&landed), Ordering::Relaxed)).unwrap();
    assert!(bins.judged_cracked_and_hit >= 4, "too little was sorted to tell: {bins:?}");

    let counts = take_counts();
    let frames = (status.frames.captured - status.frames.skipped) as f64 * COUNTED.len() as f64 / FRUIT as f64;
    for (owner, count) in &counts {
        println!("{owner}: about {:.1} allocations a frame on {}", *count as f64 / frames, status.backend.unwrap());
    }
    assert!(!counts.keys().any(|owner| owner.starts_with("culler")), "{counts:#?}");
}
