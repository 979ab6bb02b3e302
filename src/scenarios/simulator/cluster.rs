//! The cluster through one day: routine, and at most one fault at a time.

use fastrand::Rng;

use super::faults::{Fault, Wavering};
use super::routine::{Activity, MAINTENANCE, RESTART_OF_R2, Stage, WORKLOADS, steady_traffic};
use super::{MINUTE, TICK};
use crate::base::failure::Cause;
use crate::fixture::{START_UNIX_MILLIS, Store, World};

/// One activity after another, with pauses.
#[derive(Default)]
struct Lane {
    /// The activity, its start and its length.
    current: Option<(&'static Activity, u32, u32)>,
    ended_at: u32,
    free_at: u32,
}

impl Lane {
    fn advance(&mut self, world: &mut World, choices: &'static [Activity], second: u32, rng: &mut Rng) {
        if self.current.is_some_and(|(_, start, lasts)| second >= start + lasts) {
            (self.current, self.ended_at) = (None, second);
            self.free_at = second + rng.u32(20 * MINUTE..60 * MINUTE);
        }
        if self.current.is_none() && second >= self.free_at {
            self.current = rng.choice(choices).map(|next| (next, second, rng.u32(next.lasts.clone())));
        }
        if let Some((activity, start, lasts)) = self.current {
            (activity.show)(world, &Stage { age: second - start, lasts, unix_seconds: unix(second) });
        }
    }
}

/// A fault, from its start until it is mended.
pub struct Injection {
    pub fault: &'static Fault,
    pub wavers: bool,
    pub started: u32,
    /// Its rule's `for`.
    pub hold: u32,
    /// Once it has paged, somebody may restart the server.
    pub is_paged: bool,
    pub holds_now: bool,
    /// The end of the present spell.
    turns_at: u32,
    spell: u32,
}

impl Injection {
    pub fn new(fault: &'static Fault, wavers: bool, started: u32, hold: u32) -> Self {
        Self { fault, wavers, started, hold, is_paged: false, holds_now: false, turns_at: started, spell: 0 }
    }

    fn show(&mut self, world: &mut World, second: u32, rng: &mut Rng) {
        let wavering = Some(self.fault.wavering).filter(|_| self.wavers);
        if !matches!(wavering, Some(Wavering::ComesAndGoes | Wavering::AlternatesWith(_))) {
            self.holds_now = true;
        } else if second >= self.turns_at {
            // No spell is as long as the `for`, and no pause is longer than the spell before it.
            let longest =
                if self.holds_now { self.spell } else { (self.hold / TICK - 1).min(3 * MINUTE / TICK) };
            (self.holds_now, self.spell) = (!self.holds_now, rng.u32(1..=longest));
            self.turns_at = second + self.spell * TICK;
        }
        let stage = Stage { age: second - self.started, lasts: u32::MAX, unix_seconds: unix(second) };
        if self.holds_now {
            (self.fault.show)(world, &stage);
        }
        match wavering {
            Some(Wavering::AlternatesWith(between)) if !self.holds_now => between(world, &stage),
            Some(Wavering::QueueJitters) => world.r2.state.queue_size += rng.u32(0..2) * rng.u32(1..20),
            Some(Wavering::SightFlickers(collector)) if (second / TICK).is_multiple_of(5) => {
                world.fail(collector, Cause::Timeout);
            }
            _ => {}
        }
    }
}

pub struct Cluster {
    /// Healthy and idle, with what lasts from tick to tick.
    idle: World,
    workload: Lane,
    maintenance: Lane,
    pub injection: Option<Injection>,
}

impl Cluster {
    pub fn new() -> Self {
        let mut idle = World::healthy();
        idle.stores.insert("s3".to_owned(), Store::healthy());
        idle.on_both(|host| host.info.started_unix = unix(0) - 86_400);
        Self { idle, workload: Lane::default(), maintenance: Lane::default(), injection: None }
    }

    /// No activity runs, and no trend remembers one.
    pub fn is_at_rest(&self, second: u32) -> bool {
        [&self.workload, &self.maintenance]
            .iter()
            .all(|lane| lane.current.is_none() && second > lane.ended_at + 6 * MINUTE)
    }

    /// While `may_begin` is false, activities only run to their end.
    pub fn advance(&mut self, second: u32, may_begin: bool, rng: &mut Rng) -> World {
        self.idle.next_log_index += rng.u64(2..6);
        let mut world = self.idle.clone();
        for host in [&mut world.r1, &mut world.r2] {
            steady_traffic(host, rng, unix(second));
        }
        let (workloads, maintenance): (&[Activity], &[Activity]) = match &self.injection {
            None if may_begin => (WORKLOADS, MAINTENANCE),
            Some(injection) if injection.is_paged => (&[], &[RESTART_OF_R2]),
            _ => (&[], &[]),
        };
        self.workload.advance(&mut world, workloads, second, rng);
        self.maintenance.advance(&mut world, maintenance, second, rng);
        if let Some(injection) = &mut self.injection {
            injection.show(&mut world, second, rng);
        }
        for (host, idle) in [(&mut world.r1, &mut self.idle.r1), (&mut world.r2, &mut self.idle.r2)] {
            host.info.uptime_seconds = (unix(second) - host.info.started_unix) as u64;
            idle.info.started_unix = host.info.started_unix;
            idle.errors.clone_from(&host.errors);
            idle.store.clone_from(&host.store);
        }
        world
    }
}

fn unix(second: u32) -> i64 {
    START_UNIX_MILLIS / 1000 + i64::from(second)
}
