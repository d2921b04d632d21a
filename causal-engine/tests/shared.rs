//! The structures in shared memory: concurrent writers, overflow, and the arithmetic of shares and latency.

use causal_engine::motion::{Experiment, Grain, Kind, Shares};
use causal_engine::shared::{
    Activity, Cursor, Frame, MAX_POINTS, MAX_ROLES, Mapping, Pause, Ring, SampleHeader, Shared, Stamp, Zone,
};
use causal_engine::{SECOND, digest};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Barrier, mpsc};
use std::thread;

const WRITERS: u64 = 4;

fn region() -> Mapping {
    Mapping::create(1).unwrap()
}

/// Runs `work` on several threads at once, and collects what they return.
fn race<T: Send>(work: impl Fn(u64) -> T + Sync) -> Vec<T> {
    let start = Barrier::new(WRITERS as usize);
    let run = &|writer| {
        start.wait();
        work(writer)
    };
    thread::scope(|scope| {
        let threads: Vec<_> = (0..WRITERS).map(|writer| scope.spawn(move || run(writer))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

fn drained<const WORDS: usize, const SLOTS: usize>(ring: &Ring<WORDS, SLOTS>, cursor: &mut Cursor) -> Vec<Vec<u64>> {
    let mut records = Vec::new();
    ring.drain(cursor, |record| records.push(record.to_vec()));
    records
}

fn point(shared: &Shared, label: &str) -> Option<usize> {
    shared.intern(&shared.points, digest(0, label.as_bytes()), &[label.as_bytes()], |_| {})
}

#[test]
fn a_ring_hands_over_each_record_once_however_long() {
    let (shared, mut cursor) = (region(), Cursor::default());
    for length in [0, 2, 100] {
        shared.stamps.push(length as usize, 0..length);
    }
    assert_eq!(drained(&shared.stamps, &mut cursor), [vec![], vec![0, 1], (0..100).collect()]);
    assert_eq!((drained(&shared.stamps, &mut cursor).len(), cursor.lost), (0, 0));
}

#[test]
fn a_full_ring_keeps_the_newest_records_and_counts_the_rest() {
    let (shared, mut cursor) = (region(), Cursor::default());
    (0..50_000).for_each(|record| shared.stamps.push(1, [record].into_iter()));
    let kept = drained(&shared.stamps, &mut cursor).concat();
    assert!(cursor.lost > 0 && !kept.is_empty());
    assert_eq!(kept, (cursor.lost..50_000).collect::<Vec<_>>());
}

#[test]
fn an_unfinished_record_is_waited_for_once_and_then_given_up() {
    let (shared, mut cursor) = (&region(), Cursor::default());
    let ((begun, has_begun), (finish, may_finish)) = (mpsc::channel(), mpsc::channel::<()>());
    let stalling = std::iter::from_fn(move || begun.send(()).ok().and(may_finish.recv().ok()).map(|()| 0));
    thread::scope(|scope| {
        scope.spawn(|| shared.stamps.push(1, stalling));
        has_begun.recv().unwrap();
        shared.stamps.push(1, [7].into_iter());
        let reads = [(); 2].map(|()| drained(&shared.stamps, &mut cursor).concat());
        drop(finish);
        assert_eq!((reads, cursor.lost), ([vec![], vec![7]], 1));
    });
}

#[test]
fn racing_writers_records_arrive_whole_and_in_order_or_count_as_lost() {
    const EACH: u64 = 2000;
    let (shared, mut cursor, mut records) = (region(), Cursor::default(), Vec::new());
    thread::scope(|scope| {
        let write = |writer| (0..EACH).for_each(|n| shared.stamps.push(3, [writer, n, writer * EACH + n].into_iter()));
        let writers = scope.spawn(move || race(write));
        while !writers.is_finished() {
            records.extend(drained(&shared.stamps, &mut cursor));
        }
    });
    // A writer that was lapped has spoilt a slot, at which the reader stops once.
    for _ in 0..WRITERS * EACH {
        records.extend(drained(&shared.stamps, &mut cursor));
    }
    assert_eq!(records.len() as u64 + cursor.lost, WRITERS * EACH);
    let mut next = [0; WRITERS as usize];
    for record in records {
        let [writer, n, check] = record[..] else { panic!("{record:?} is torn") };
        assert_eq!(check, writer * EACH + n);
        assert!(n >= std::mem::replace(&mut next[writer as usize], n + 1));
    }
}

#[test]
fn threads_that_race_to_add_a_name_get_one_entry() {
    let shared = region();
    let labels: Vec<_> = (0..MAX_POINTS as u64 / WRITERS).map(|n| format!("label {n}")).collect();
    let found = race(|_| labels.iter().map(|label| point(&shared, label).unwrap()).collect::<Vec<_>>());
    assert!(found.iter().all(|indices| *indices == found[0]));
    assert_eq!(shared.points.iter().count(), labels.len());
    for (label, &index) in labels.iter().zip(&found[0]) {
        assert_eq!(shared.text.name_of(shared.points.get(index).unwrap()), label.as_bytes());
    }
}

#[test]
fn a_full_table_counts_new_names_and_keeps_the_old_ones() {
    let shared = region();
    let added: Vec<_> = (0..MAX_POINTS + 5).map(|n| point(&shared, &n.to_string())).collect();
    assert_eq!(added.iter().flatten().count(), MAX_POINTS);
    assert_eq!((point(&shared, "17"), shared.counters.dropped_names.load(Relaxed)), (added[17], 5));
}

#[test]
fn keys_that_share_a_slot_stay_apart() {
    let shared = region();
    let keys = || (1..50).map(|n| n << 32 | 0xffff_ffff);
    let added: Vec<_> = keys().map(|key| shared.points.insert(key, &shared.text, &[b"a", b"b"], |_| {})).collect();
    assert_eq!(added, (0..49).map(Some).collect::<Vec<_>>());
    assert_eq!(keys().map(|key| shared.points.find(key)).collect::<Vec<_>>(), added);
    assert_eq!(shared.points.find(0xffff_ffff), None);
    assert_eq!(shared.text.name_of(shared.points.get(0).unwrap()), b"a\0b");
}

#[test]
fn long_names_are_cut_but_stay_apart_until_there_is_no_room_for_text() {
    let shared = region();
    let long = "x".repeat(10_000);
    // Python's code shares the room.
    (1..=4000).for_each(|line| _ = shared.python_code(&long.as_bytes()[..1000], b"f", line));
    let added: Vec<_> = (0..MAX_POINTS).map_while(|n| point(&shared, &format!("{long}{n}"))).collect();
    assert!((2..MAX_POINTS).contains(&added.len()));
    assert_eq!(shared.points.iter().map(|(index, _)| index).collect::<Vec<_>>(), added);
    assert!(long.as_bytes().starts_with(&shared.text.name_of(shared.points.get(1).unwrap())));
    assert_eq!(shared.counters.dropped_names.load(Relaxed), 1);
}

#[test]
fn a_note_is_never_read_half_written() {
    let shared = region();
    let note = shared.notes.get(shared.intern(&shared.notes, 1, &[b"note"], |_| {}).unwrap()).unwrap();
    assert_eq!(note.get(), None);
    race(|writer| {
        for _ in 0..1000 {
            note.set(std::iter::repeat_n(10 * (writer as u8 + 1), 10 * (writer as usize + 1)));
            let (value, _) = note.get().unwrap_or_default();
            assert!(value.iter().all(|&byte| usize::from(byte) == value.len()), "{value:?}");
        }
    });
    note.set(b"last".iter().copied());
    assert_eq!(note.get().unwrap().0, b"last");
}

#[test]
fn requests_of_racing_threads_add_up_exactly() {
    let shared = region();
    let point = shared.points.get(point(&shared, "request").unwrap()).unwrap();
    assert_eq!(point.end(1, SECOND), None, "an end with no begin is ignored");
    race(|writer| {
        for time in 0..5000 {
            point.begin(1, time);
            point.end(1, time + writer).unwrap();
        }
    });
    point.begin(1, SECOND);
    assert_eq!(point.end(9, SECOND), Some((0, 5000 * (0..WRITERS).sum::<u64>())));
    assert_eq!(point.visits.load(Relaxed), 5000 * WRITERS + 1);
}

#[test]
fn too_many_requests_in_flight_saturate() {
    let shared = region();
    let point = shared.points.get(point(&shared, "request").unwrap()).unwrap();
    point.begin(1 << 40, 1000);
    point.begin(1, 1000);
    let (left, area) = point.end(1, 1003).unwrap();
    assert!(left > 1_000_000);
    assert_eq!(Stamp { area, ..Stamp::default() }.area_since(&Stamp::default()), 3 * (left as i64 + 1));
}

#[test]
fn a_long_record_whose_start_was_overwritten_is_dropped_whole() {
    let (shared, mut cursor) = (region(), Cursor::default());
    (0..1000).for_each(|_| shared.stamps.push(97, 0..97));
    let kept = drained(&shared.stamps, &mut cursor);
    assert!(cursor.lost > 0 && !kept.is_empty() && kept.iter().all(|record| record.iter().copied().eq(0..97)));
}

#[test]
fn racing_threads_add_to_the_shares_that_the_coordinator_gave() {
    let shared = region();
    shared.shares[0].reset(0.25);
    shared.shares[0].add(Kind(7), (4e6, 0.0), (0.0, 0.0));
    race(|_| (0..1000).for_each(|_| shared.shares[0].add(Kind(7), (1e3, 1e3), (1e3, 1e3))));
    assert_eq!(
        (shared.shares[0].of(Kind(7)), shared.shares[0].of(Kind(8)), shared.shares[0].of_unsampled()),
        (Some(0.5), None, 0.25)
    );
    shared.shares[0].reset(0.0);
    assert_eq!(shared.shares[0].of(Kind(7)), None);
}

#[test]
fn slow_motion_ends_when_the_coordinators_lease_runs_out() {
    let (shared, slowed) = (region(), Experiment::default().followed_by(2.0, 0.5, 1000));
    shared.board.publish(&slowed, &[], &[]);
    shared.board.renew_lease(2000);
    assert!(!shared.board.is_abandoned(2000) && shared.board.holds(&slowed) && shared.board.experiment() == slowed);
    assert!(shared.board.is_abandoned(2001) && !shared.board.is_slowed() && !shared.board.holds(&slowed));
    assert!(shared.board.holds(&shared.board.experiment()));
}

#[test]
fn processes_whose_ids_collide_are_known_until_they_end() {
    let shared = region();
    let (processes, ids) = (&shared.processes, || (0..20).map(|n| 77 + (n << 16)));
    race(|writer| {
        ids().skip(writer as usize).step_by(WRITERS as usize).for_each(|id| assert!(processes.join(id).is_some()));
    });
    assert_eq!(processes.retain(|id| id != 77), 19);
    // The free place that now comes first must not give a known process a second one.
    ids().skip(1).for_each(|id| assert!(processes.join(id).is_some()));
    assert_eq!(processes.retain(|_| true), 19);
    assert!(ids().all(|id| processes.contains(id) == (id != 77)) && !processes.contains(0));
}

#[test]
fn a_suspects_place_is_reused_without_its_votes() {
    let shared = region();
    let added: Vec<_> = (1..).map_while(|tid| shared.suspects.add(tid)).collect();
    assert_eq!(added.len(), shared.suspects.0.len());
    added[3].outside.store(9, Relaxed);
    added[3].tid.store(0, Relaxed);
    assert_eq!(shared.suspects.add(999).unwrap().outside.load(Relaxed), 0);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn the_latency_integral_is_that_of_requests_in_flight_on_any_clock(
        mut time: u64,
        events in vec((0..SECOND, 0..4u64, 1..4u64), 1..60),
    ) {
        let shared = region();
        let point = shared.points.get(point(&shared, "request").unwrap()).unwrap();
        let (mut in_flight, mut integral, mut last) = (0, 0, Stamp::default());
        for (pause, begun, ended) in events {
            time = time.wrapping_add(pause);
            integral += in_flight * pause;
            point.begin(begun, time);
            in_flight += begun;
            let stamp = point.end(ended, time).map(|(in_flight, area)| Stamp { in_flight, area, ..Stamp::default() });
            prop_assert_eq!(stamp.is_some(), in_flight > 0);
            in_flight = in_flight.saturating_sub(ended);
            if let Some(stamp) = stamp {
                prop_assert_eq!((stamp.in_flight, stamp.area_since(&last)), (in_flight, integral as i64));
                (integral, last) = (0, stamp);
            }
        }
    }

    #[test]
    fn a_target_holds_exactly_the_frames_in_its_ranges(edges in proptest::collection::btree_set(0..200u64, 0..40)) {
        let (shared, edges) = (region(), Vec::from_iter(edges));
        let ranges: Vec<_> = edges.as_chunks().0.iter().map(|&[from, to]| Frame::new(3, from)..Frame::new(3, to)).collect();
        shared.board.publish(&Experiment::default(), &ranges, &[]);
        for frame in (2..5).flat_map(|module| (0..200).map(move |address| Frame::new(module, address))) {
            prop_assert_eq!(shared.board.contains(frame), ranges.iter().any(|range| range.contains(&frame)));
        }
    }

    #[test]
    fn records_survive_packing(words: [u64; 18], activity in 0..4usize, on_target: bool, is_work: bool, grain in 0..3usize) {
        let activity = [Activity::Computing, Activity::Waiting, Activity::Spinning, Activity::Idling][activity];
        let header = SampleHeader { pause: [None, Some(Pause::Fixed), Some(Pause::Deadline)][words[2] as usize % 3], time: words[0], thread: words[3] as u32, weight: words[1] >> 8, activity, zone: Zone { role: words[4] as usize % MAX_ROLES, is_locked: on_target, is_waiting: is_work }, on_target, is_work, grain: [Grain::Fine, Grain::Coarse, Grain::Kernel][grain], passes_messages: words[4] % 2 == 0, rank: (words[5] as u32).checked_sub(1), stretch: words[2] };
        prop_assert_eq!(SampleHeader::from_words(header.words()), header);
        for words in [&words[..10], &words] {
            prop_assert_eq!(Stamp::from_words(words).unwrap().words().collect::<Vec<_>>(), words);
        }
    }
}
