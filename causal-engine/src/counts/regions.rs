//! Remembers which requests a thread has begun, for an end that names none.

/// The latency points that a thread began most recently.
#[derive(Debug, Default)]
pub(crate) struct Regions {
    points: [u16; 32],
    open: usize,
}

impl Regions {
    pub fn push(&mut self, point: usize) {
        if self.open == self.points.len() {
            self.points.rotate_left(1);
            self.open -= 1;
        }
        self.points[self.open % 32] = point as u16;
        self.open += 1;
    }

    /// Closes the newest region of `point`, or the newest of all.
    pub fn pop(&mut self, point: Option<usize>) -> Option<usize> {
        let open = self.points.get_mut(..self.open)?;
        let position = open.iter().rposition(|&open| point.is_none_or(|point| point == open.into()))?;
        let found = *open.get(position)?;
        open.get_mut(position..)?.rotate_left(1);
        self.open -= 1;
        Some(found.into())
    }
}
