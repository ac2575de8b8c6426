//! Slows down the guessing of tokens, by the address of the client.
//!
//! - Each address has an allowance of wrong tokens. Only a *different* wrong token uses any of it, so a client that
//!   repeats a stale token costs its neighbours behind a proxy one guess, however often it asks.
//! - With the allowance used up, every token is refused alike, so the answer says nothing about it.
//! - The one exception is a token that is too long to guess and that this address has been let in with before. Whatever
//!   is let through can be tried at full speed, which is why a short token never is.
//! - A right token gives no allowance back, or the holder of a `read` token could guess at the `admin` one.

use std::collections::{HashMap, VecDeque};
use std::net::{IpAddr, Ipv6Addr};
use std::time::{Duration, Instant};

use sha2::{Digest, Sha256};

use crate::config::TokenRole;

/// How many different wrong tokens an address may send at once, and how soon it may send each further one.
const ALLOWANCE: u32 = 10;
const ONE_MORE_AFTER: Duration = Duration::from_mins(1);
/// 128 bits in hexadecimal.
const UNGUESSABLE_BYTES: usize = 32;
/// Of each table. Addresses for which there is no room share one allowance.
const MAX_ADDRESSES: usize = 4_096;
/// For each address.
const MAX_WRONG_TOKENS: usize = 32;

type TokenDigest = [u8; 32];

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Denial {
    #[error("the token is not known")]
    UnknownToken,
    #[error("too many wrong tokens have come from this address; try again in {retry_after_seconds} seconds")]
    TooManyGuesses { retry_after_seconds: u64 },
}

#[derive(Default)]
pub struct FailedSignIns {
    allowances: HashMap<IpAddr, Allowance>,
    shared: Allowance,
    /// When each long token was last let in from each address.
    in_good_use: HashMap<(IpAddr, TokenDigest), Instant>,
}

#[derive(Default)]
struct Allowance {
    /// When it will be whole again.
    whole_at: Option<Instant>,
    /// The newest last.
    wrong_tokens: VecDeque<TokenDigest>,
}

impl Allowance {
    /// How long until the next guess may be made.
    fn wait(&self, now: Instant) -> Duration {
        let used = self.whole_at.map_or(Duration::ZERO, |at| at.saturating_duration_since(now));
        used.saturating_sub(ONE_MORE_AFTER * (ALLOWANCE - 1))
    }

    fn charge(&mut self, token: TokenDigest, now: Instant) {
        if self.wrong_tokens.contains(&token) {
            return;
        }
        if self.wrong_tokens.len() == MAX_WRONG_TOKENS {
            self.wrong_tokens.pop_front();
        }
        self.wrong_tokens.push_back(token);
        self.whole_at = Some(self.whole_at.map_or(now, |at| at.max(now)) + ONE_MORE_AFTER);
    }
}

impl FailedSignIns {
    /// Gives the `role` that the token has, unless the client may not be told.
    pub fn admit(
        &mut self,
        client: IpAddr,
        token: &[u8],
        role: Option<TokenRole>,
        now: Instant,
    ) -> Result<TokenRole, Denial> {
        let address = network_of(client);
        let digest = Sha256::digest(token).into();
        let has_own_allowance = self.has_room_for(address, now);
        let allowance = if has_own_allowance { self.allowances.get(&address) } else { Some(&self.shared) };
        let wait = allowance.map_or(Duration::ZERO, |allowance| allowance.wait(now));
        if !wait.is_zero() && !self.in_good_use.contains_key(&(address, digest)) {
            return Err(Denial::TooManyGuesses { retry_after_seconds: wait.as_secs() + 1 });
        }
        let Some(role) = role else {
            let allowance =
                if has_own_allowance { self.allowances.entry(address).or_default() } else { &mut self.shared };
            allowance.charge(digest, now);
            if !allowance.wait(now).is_zero() {
                tracing::warn!("too many wrong tokens have come from {client}, which now has one try a minute");
            }
            return Err(Denial::UnknownToken);
        };
        if token.len() >= UNGUESSABLE_BYTES {
            self.in_good_use.insert((address, digest), now);
            if self.in_good_use.len() > MAX_ADDRESSES
                && let Some((&oldest, _)) = self.in_good_use.iter().min_by_key(|(_, used_at)| **used_at)
            {
                self.in_good_use.remove(&oldest);
            }
        }
        Ok(role)
    }

    /// Only an allowance that is whole again gives way, so nobody gains by coming from many addresses.
    fn has_room_for(&mut self, address: IpAddr, now: Instant) -> bool {
        if self.allowances.len() < MAX_ADDRESSES || self.allowances.contains_key(&address) {
            return true;
        }
        self.allowances.retain(|_, allowance| allowance.whole_at > Some(now));
        self.allowances.len() < MAX_ADDRESSES
    }
}

/// One IPv6 host has a whole /64 to choose from.
fn network_of(client: IpAddr) -> IpAddr {
    match client.to_canonical() {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        address @ IpAddr::V4(_) => address,
    }
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use super::*;
    use crate::config::TokenRole;

    const SHORT: &str = "right";
    const LONG: &str = "right-and-too-long-for-anyone-to-guess";
    const PROXY: &str = "192.0.2.1";
    const THROTTLED: Result<TokenRole, Denial> = Err(Denial::TooManyGuesses { retry_after_seconds: 61 });

    struct Door {
        guesses: FailedSignIns,
        now: Instant,
    }

    impl Door {
        fn new() -> Self {
            Self { guesses: FailedSignIns::default(), now: Instant::now() }
        }

        fn ask(&mut self, client: &str, token: &str) -> Result<TokenRole, Denial> {
            let role = token.starts_with("right").then_some(TokenRole::Read);
            self.guesses.admit(client.parse().unwrap(), token.as_bytes(), role, self.now)
        }

        fn use_up(&mut self, client: &str) {
            for guess in 0..ALLOWANCE {
                assert_eq!(self.ask(client, &guess.to_string()), Err(Denial::UnknownToken));
            }
        }
    }

    #[test]
    fn past_the_allowance_right_and_wrong_look_alike_and_one_guess_comes_back_each_minute() {
        let mut door = Door::new();
        door.use_up(PROXY);
        for token in ["wrong", "0", SHORT, LONG] {
            assert_eq!(door.ask(PROXY, token), THROTTLED, "{token}");
        }
        assert_eq!(door.ask("192.0.2.2", SHORT), Ok(TokenRole::Read));
        door.now += ONE_MORE_AFTER;
        assert_eq!(door.ask(PROXY, SHORT), Ok(TokenRole::Read));
        assert_eq!(door.ask(PROXY, "wrong"), Err(Denial::UnknownToken));
        assert_eq!(door.ask(PROXY, "wrong again"), THROTTLED);
    }

    #[test]
    fn a_client_that_repeats_a_stale_token_locks_nobody_out() {
        let mut door = Door::new();
        for _ in 0..1_000 {
            assert_eq!(door.ask(PROXY, "stale"), Err(Denial::UnknownToken));
        }
        assert_eq!(door.ask(PROXY, SHORT), Ok(TokenRole::Read));
    }

    #[test]
    fn only_a_long_token_that_this_address_has_used_gets_past_a_guesser() {
        let mut door = Door::new();
        door.ask(PROXY, SHORT).unwrap();
        door.ask(PROXY, LONG).unwrap();
        door.use_up(PROXY);
        door.use_up("192.0.2.2");
        assert_eq!(door.ask(PROXY, LONG), Ok(TokenRole::Read));
        assert_eq!(door.ask(PROXY, SHORT), THROTTLED);
        assert_eq!(door.ask("192.0.2.2", LONG), THROTTLED);
    }

    #[test]
    fn other_spellings_of_an_address_and_the_rest_of_its_network_gain_nothing() {
        let mut door = Door::new();
        door.use_up(PROXY);
        door.use_up("2001:db8::1");
        assert_eq!(door.ask("::ffff:192.0.2.1", SHORT), THROTTLED);
        assert_eq!(door.ask("2001:db8::ffff:2", SHORT), THROTTLED);
        assert_eq!(door.ask("2001:db8:0:1::1", SHORT), Ok(TokenRole::Read));
    }

    #[test]
    fn many_addresses_neither_grow_the_tables_nor_free_a_guesser() {
        let mut door = Door::new();
        door.use_up(PROXY);
        for number in 0..MAX_ADDRESSES as u32 + 100 {
            let client = Ipv4Addr::from_bits(number).to_string();
            door.ask(&client, LONG).ok();
            door.ask(&client, &client).unwrap_err();
        }
        assert_eq!(door.guesses.allowances.len(), MAX_ADDRESSES);
        assert_eq!(door.guesses.in_good_use.len(), MAX_ADDRESSES);
        assert_eq!(door.ask(PROXY, SHORT), THROTTLED);
        assert_eq!(door.ask("192.0.2.2", SHORT), THROTTLED);
        door.now += ONE_MORE_AFTER;
        door.use_up("192.0.2.2");
    }
}
