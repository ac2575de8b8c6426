//! A credential that is kept for the first half of its life, and then fetched again.

use std::time::{Duration, SystemTime};

use parking_lot::Mutex;

/// A credential that does not say when it expires is taken to last this long.
pub(super) const ASSUMED_LIFETIME: Duration = Duration::from_mins(5);

#[derive(Clone)]
pub(super) struct Expiring<T> {
    pub value: T,
    pub expires_at: SystemTime,
}

/// With the time from which it is fetched again.
pub(super) struct CredentialCache<T>(Mutex<Option<(Expiring<T>, SystemTime)>>);

impl<T: Clone> CredentialCache<T> {
    pub fn new() -> Self {
        Self(Mutex::new(None))
    }

    /// If `fetch` fails, the old credential serves for as long as it is valid.
    pub fn get(&self, fetch: impl FnOnce() -> anyhow::Result<Expiring<T>>) -> anyhow::Result<Expiring<T>> {
        self.get_at(SystemTime::now(), fetch)
    }

    fn get_at(
        &self,
        now: SystemTime,
        fetch: impl FnOnce() -> anyhow::Result<Expiring<T>>,
    ) -> anyhow::Result<Expiring<T>> {
        let mut kept = self.0.lock();
        if let Some((credential, _)) = kept.as_ref().filter(|(_, renew_at)| now < *renew_at) {
            return Ok(credential.clone());
        }
        let credential = match (fetch(), kept.take()) {
            (Ok(new), _) => new,
            (Err(error), Some((old, _))) if now < old.expires_at => {
                tracing::warn!("{error:#}; the last credential is used until it expires");
                old
            }
            (Err(error), _) => return Err(error),
        };
        let renew_at = now + credential.expires_at.duration_since(now).unwrap_or_default() / 2;
        *kept = Some((credential.clone(), renew_at));
        Ok(credential)
    }

    /// The service has refused it, so the next use fetches another.
    pub fn forget(&self) {
        *self.0.lock() = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_renewed_at_half_its_life_and_outlasts_a_failure() {
        let cache = CredentialCache::new();
        let at = |seconds| SystemTime::UNIX_EPOCH + Duration::from_secs(seconds);
        let get = |now: u64, is_up: bool| {
            let fetch = || {
                anyhow::ensure!(is_up, "down");
                Ok(Expiring { value: now, expires_at: at(now + 100) })
            };
            cache.get_at(at(now), fetch).ok().map(|credential| credential.value)
        };
        let got = [get(0, true), get(49, true), get(50, true), get(149, false), get(150, false), get(151, true)];
        assert_eq!(got, [Some(0), Some(0), Some(50), Some(50), None, Some(151)]);
    }
}
