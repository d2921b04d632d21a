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

fn of_sockets(edges: &[Edge]) -> (Vec<Served>, Vec<Edge>) {
    let (mut served, mut open, mut latest) = (Vec::<Served>::new(), HashMap::new(), HashMap::new());
    let mut submitted = HashMap::new();
    for &edge in edges {
        let key = (edge.inlet, edge.inlet.hides_clients().then_some(edge.thread));
        if edge.inlet == Inlet::Ring {
            // All that its thread has done since the previous reply stands for the request.
            let time = |previous: Edge| previous.time.max(edge.busy_since).min(edge.time);
            let taken = |it: Edge| Edge { time: time(it), cpu_time: it.cpu_time, stage: Stage::Taken(None), ..edge };
            served.extend(submitted.insert(edge.thread, edge).map(|it| Served { taken: taken(it), answered: edge }));
        } else if edge.stage != Stage::Answered {
            open.insert(key, edge);
        } else if let Some(taken) = open.remove(&key) {
            latest.insert(key, served.len());
            served.push(Served { taken, answered: edge });
        } else if let Some(Served { answered, .. }) = latest.get(&key).map(|&index| &mut served[index])
            && answered.thread == edge.thread
            && edge.busy_since <= answered.time
            && edge.inlet != Inlet::Datagrams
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
