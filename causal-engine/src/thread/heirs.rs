//! Passes the earnings that a thread had no time to pay out to the next thread of its kind.
//!
//! One sample can stand for several short threads, and a thread cannot save more than a part of its own life.

use crate::Nanos;
use crate::ledger::{Account, STRETCHES};
use crate::shared::Round;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// Threads are of one kind if they were started from the same place, with the same routine.
pub(crate) type Kind = u64;

struct Estate {
    /// The kind and the round that the budgets belong to.
    owner: AtomicU64,
    budgets: [AtomicU64; STRETCHES],
}

static ESTATES: [Estate; 64] =
    [const { Estate { owner: AtomicU64::new(0), budgets: [const { AtomicU64::new(0) }; STRETCHES] } }; 64];

fn estate_of(kind: Kind, round: Round) -> (&'static Estate, u64) {
    let owner = crate::mix(kind, round.number.into());
    (&ESTATES[owner as usize % ESTATES.len()], owner)
}

/// For a thread that ends.
pub(crate) fn bequeath(kind: Kind, account: &Account) {
    let unspent = account.unspent();
    if unspent == [0; STRETCHES] {
        return;
    }
    let (estate, owner) = estate_of(kind, account.round());
    let is_stale = estate.owner.swap(owner, Relaxed) != owner;
    for (budget, left) in estate.budgets.iter().zip(unspent) {
        let _ = budget.fetch_update(Relaxed, Relaxed, |held| Some(if is_stale { left } else { held + left }));
    }
}

/// For a thread that begins, once its account follows the round.
pub(crate) fn inherit(kind: Kind, account: &mut Account) {
    let (estate, owner) = estate_of(kind, account.round());
    if estate.owner.load(Relaxed) == owner {
        let budgets: [Nanos; STRETCHES] = estate.budgets.each_ref().map(|budget| budget.swap(0, Relaxed));
        account.inherit(budgets);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::shared::Delay;

    /// What a thread of `kind` saves in a life of 1000, at a speedup of 70%.
    fn live(kind: Kind, round: u32, sampled: Nanos) -> Nanos {
        let mut account = Account::new(0, 0);
        account.follow(Round { number: round, speedup: 70 }, &Delay::default());
        inherit(kind, &mut account);
        account.earn_by_sample(sampled);
        account.ran_until(1000);
        bequeath(kind, &account);
        account.paid()
    }

    #[test]
    fn one_sample_shortens_several_threads_of_its_own_kind_and_round() {
        assert_eq!(live(1, 1, 3000), 800);
        assert_eq!([live(2, 1, 0), live(1, 2, 0)], [0, 0]);
        assert_eq!([live(1, 1, 0), live(1, 1, 0), live(1, 1, 0)], [800, 500, 0]);
    }
}
