//! Finds the two edges of each request.

use causal_engine::Nanos;
use causal_engine::shared::{Edge, Inlet, Stage};
use std::collections::{BTreeMap, HashMap};

/// A request that has ended.
#[derive(Clone, Copy, Debug)]
pub(super) struct Served {
    pub taken: Edge,
    /// The last part of its answer that followed the first with no pause.
    pub answered: Edge,
}

impl Served {
    pub fn arrival(&self) -> Nanos {
        match self.taken.stage {
            Stage::Taken(Some(time)) => time.min(self.taken.time),
            _ => self.taken.time,
        }
    }

    pub fn latency(&self) -> Nanos {
        self.answered.time - self.arrival()
    }
}

#[derive(Default)]
pub(super) struct Pairs {
    /// In the order of their ends, by the index of their marks' point.
    pub served: BTreeMap<Option<usize>, Vec<Served>>,
    /// The first edges of those that are under way, in order.
    pub open: Vec<Edge>,
    /// The points whose edges cannot be paired.
    pub unpaired: Vec<usize>,
}

/// `edges` must be in order.
pub(super) fn pair(edges: &[Edge]) -> Pairs {
    let (mut pairs, mut by_point) = (Pairs::default(), BTreeMap::<_, Vec<Edge>>::new());
    for &edge in edges {
        let point = if let Inlet::Marks { point, .. } = edge.inlet { Some(point) } else { None };
        by_point.entry(point).or_default().push(edge);
    }
    for (point, edges) in by_point {
        let Some((mut served, open)) = (if point.is_some() { of_marks(&edges) } else { Some(of_sockets(&edges)) })
        else {
            pairs.unpaired.extend(point);
            continue;
        };
        served.sort_by_key(|request| request.answered.time);
        pairs.served.insert(point, served);
        pairs.open.extend(open);
    }
    pairs.open.sort_by_key(|edge| edge.time);
    pairs
}

/// A request of which only the reply is known. All that its thread has done since the `previous` edge stands for it.
fn untimed(previous: Edge, answered: Edge, is_from_outside: bool) -> Served {
    let (time, cpu_time) = (previous.time.max(answered.busy_since).min(answered.time), previous.cpu_time);
    let taken = Edge { time, cpu_time, is_from_outside, inlet: Inlet::Unseen, stage: Stage::Taken(None), ..answered };
    Served { taken, answered }
}

fn of_sockets(edges: &[Edge]) -> (Vec<Served>, Vec<Edge>) {
    let (mut served, mut open, mut latest) = (Vec::<Served>::new(), HashMap::new(), HashMap::new());
    // Each thread's latest edge, and the datagrams whose reader went on to the next. Nothing says which reply is theirs.
    let (mut by_thread, mut passed_on) = (HashMap::new(), Vec::<Edge>::new());
    for &edge in edges {
        let key = (edge.inlet, edge.inlet.hides_clients().then_some(edge.thread));
        let previous = by_thread.insert(edge.thread, edge);
        if edge.stage != Stage::Answered {
            passed_on.extend(open.insert(key, edge).filter(|it| it.inlet == Inlet::Datagrams));
        } else if let Some(taken) = open.remove(&key) {
            latest.insert(key, served.len());
            served.push(Served { taken, answered: edge });
        } else if edge.inlet.hides_clients() {
            let cause = if edge.inlet == Inlet::Unseen { Some(edge) } else { passed_on.pop() };
            served.extend(previous.zip(cause).map(|(previous, cause)| untimed(previous, edge, cause.is_from_outside)));
        } else if let Some(Served { answered, .. }) = latest.get(&key).map(|&index| &mut served[index])
            && answered.thread == edge.thread
            && edge.busy_since <= answered.time
        {
            *answered = edge;
        }
    }
    (served, open.into_values().collect())
}

/// Marks carry no identity. An end belongs to the begin of its own thread. Where that has none, workers are taken to
/// serve a queue in its order. Nothing if a thread that ends requests begins one while it has another.
fn of_marks(edges: &[Edge]) -> Option<(Vec<Served>, Vec<Edge>)> {
    let first = edges.iter().position(|edge| edge.stage != Stage::Answered);
    let edges = &edges[first.unwrap_or(edges.len())..];
    let (mut served, mut open) = (Vec::new(), HashMap::<u32, Vec<Edge>>::new());
    // The ends of requests that other threads began, each with the time from which its worker served it.
    let (mut handed, mut ended) = (Vec::new(), HashMap::new());
    for &edge in edges {
        let own = open.entry(edge.thread).or_default();
        if edge.stage != Stage::Answered {
            own.push(edge);
            continue;
        }
        let free_since = ended.insert(edge.thread, edge.time).unwrap_or(0).max(edge.busy_since);
        match own.pop() {
            Some(_) if !own.is_empty() => return None,
            Some(taken) => served.push(Served { taken, answered: edge }),
            None => handed.push((free_since, edge)),
        }
    }
    let mut queue: Vec<Edge> = open.into_values().flatten().collect();
    queue.sort_by_key(|edge| edge.time);
    handed.sort_by_key(|&(since, _)| since);
    let earlier = edges.first().map_or(0, |edge| if let Inlet::Marks { ahead, .. } = edge.inlet { ahead } else { 0 });
    let mut queue = queue.into_iter().peekable();
    for (_, answered) in handed.into_iter().skip(earlier as usize) {
        served.extend(queue.next_if(|taken| taken.time <= answered.time).map(|taken| Served { taken, answered }));
    }
    // None of those that are left has an older one ahead of it.
    let reset = |edge: Edge| match edge.inlet {
        Inlet::Marks { point, .. } => Edge { inlet: Inlet::Marks { point, ahead: 0 }, ..edge },
        _ => edge,
    };
    Some((served, queue.map(reset).collect()))
}
