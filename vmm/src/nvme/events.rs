//! Asynchronous events (section 5.2): what the controller tells the driver by itself, through
//! requests that it holds.

use std::collections::{BTreeMap, VecDeque};

use super::identify::{ERROR_LOG, HEALTH_LOG, MAX_EVENT_REQUESTS};
use super::spec::{Command, Status, require};

#[derive(Clone, Copy)]
pub(super) enum Event {
    NoSuchDoorbell,
    BadDoorbellValue,
    PastTemperatureThreshold,
}

impl Event {
    /// Its type, what happened, and the log page that goes with that type.
    fn fields(self) -> [u8; 3] {
        match self {
            Self::NoSuchDoorbell => [0, 0, ERROR_LOG],
            Self::BadDoorbellValue => [0, 1, ERROR_LOG],
            Self::PastTemperatureThreshold => [1, 1, HEALTH_LOG],
        }
    }
}

#[derive(Default)]
pub(super) struct Events {
    requests: VecDeque<Command>,
    /// By log page, the event that stands until that page is read, or none if the driver has been
    /// told of it.
    standing: BTreeMap<u8, Option<Event>>,
}

impl Events {
    pub(super) fn hold(&mut self, request: Command) -> Result<(), Status> {
        require(
            self.requests.len() < MAX_EVENT_REQUESTS.into(),
            Status::TOO_MANY_EVENT_REQUESTS,
        )?;
        self.requests.push_back(request);
        Ok(())
    }

    pub(super) fn raise(&mut self, event: Event) {
        let [.., log] = event.fields();
        self.standing.entry(log).or_insert(Some(event));
    }

    pub(super) fn clear(&mut self, log: u8) {
        self.standing.remove(&log);
    }

    pub(super) fn can_report(&self) -> bool {
        !self.requests.is_empty() && self.standing.values().any(Option::is_some)
    }

    /// A request, and the first dword of its completion.
    pub(super) fn report(&mut self) -> Option<(Command, u32)> {
        let event = self.standing.values_mut().find(|event| event.is_some())?;
        let request = self.requests.pop_front()?;
        let [kind, detail, log] = event.take()?.fields();
        Some((request, u32::from_le_bytes([kind, detail, log, 0])))
    }
}
