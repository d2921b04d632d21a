//! The program's clock, as a function of real time. It only ever falls behind, and never jumps.
//!
//! The arithmetic is in whole numbers, so a reading touches none of the program's floating-point state.

use crate::{MILLISECOND, Nanos};

/// A slow clock stays slow for at least this long, so a wait that ends within it needs no second look.
pub const NOTICE: Nanos = 5 * MILLISECOND;

/// How slow a clock is: the part of real time that it loses, in units of 2⁻³².
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Drag(pub u32);

impl Drag {
    /// That of a clock which keeps real time.
    pub const NONE: Drag = Drag(0);

    /// That of a clock which is `slowdown` times slower.
    pub fn of(slowdown: f64) -> Drag {
        Drag(((1.0 - 1.0 / slowdown) * (1u64 << 32) as f64) as u32)
    }

    /// What the clock loses in so much real time.
    #[inline(always)]
    pub fn lost(self, real: Nanos) -> Nanos {
        ((u128::from(real) * u128::from(self.0)) >> 32) as Nanos
    }

    /// The real time in which it advances by at least `time`.
    #[inline]
    pub fn stretched(self, time: Nanos) -> Nanos {
        let factor = (1u64 << 63).div_ceil(u64::from(!self.0) + 1);
        (u128::from(time) * u128::from(factor)).div_ceil(1 << 31).try_into().unwrap_or(Nanos::MAX)
    }
}

/// One spell of slow running. Afterwards the clock keeps real time, until another spell takes over.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pace {
    /// When it began.
    pub began: Nanos,
    /// How far the clock was behind then.
    pub lag: Nanos,
    /// How slow it is.
    pub drag: Drag,
    /// How long it lasts, in real time.
    pub length: Nanos,
}

impl Pace {
    /// The spell that takes over from this one at `began`.
    #[inline(always)]
    pub fn followed_by(&self, began: Nanos, drag: Drag, length: Nanos) -> Pace {
        Pace { began, lag: self.lag_at(began), drag, length }
    }

    /// How far the clock is behind at a real time.
    #[inline(always)]
    pub fn lag_at(&self, real: Nanos) -> Nanos {
        self.lag.wrapping_add(self.drag.lost(real.saturating_sub(self.began).min(self.length)))
    }

    /// How much longer it lasts.
    #[inline(always)]
    pub fn left_at(&self, real: Nanos) -> Nanos {
        self.began.saturating_add(self.length).saturating_sub(real)
    }

    /// How slow the clock is at a real time.
    pub fn drag_at(&self, real: Nanos) -> Drag {
        if self.left_at(real) > 0 { self.drag } else { Drag::NONE }
    }

    /// The longest wait from `real` in which the clock cannot advance by more than `time`, however its tempo changes.
    #[inline]
    pub fn slice(&self, real: Nanos, time: Nanos) -> Nanos {
        self.drag.stretched(time).min(time.saturating_add(self.drag.lost(self.left_at(real).min(NOTICE))))
    }
}
