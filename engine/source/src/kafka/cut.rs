//! After a crash, has a source read all that was forwarded before anything that was not.
//!
//! A verdict can depend on the messages before it, in any partition: of two holders of a unique key, the first read is
//! valid. What was forwarded is a cut through the order in which the last run read. If a message after the cut were
//! read first, it would pass as the first holder, though the other is in the valid topic already.

use super::feed::Feed;
use super::queue::ForwardQueue;
use super::topic::Topic;

/// Has each partition stop at the cut of a forwarder, until all have come to it. Says whether any has yet to.
pub(super) fn stop_at_cuts(feeds: &[Feed], topics: &mut [Topic]) -> bool {
    let cut_of = |queue: &ForwardQueue, topic: &Topic| -> Vec<_> {
        let offset = |number| queue.forwarded(&(topic.name.clone(), number), topic.id()).map_or(0, |it| it.offset);
        (0..topic.partitions.len() as i32).map(offset).collect()
    };
    let mut cuts = Vec::new();
    for (feed, queue) in feeds.iter().flat_map(|feed| feed.queues.iter().map(move |queue| (feed, queue))) {
        let present = feed.topics.iter().filter(|place| topics[**place].missing_since.is_none());
        let cut: Vec<_> = present.map(|place| (*place, cut_of(queue, &topics[*place]))).collect();
        let partitions = cut.iter().flat_map(|(place, offsets)| topics[*place].partitions.iter().zip(offsets));
        let unread: i64 = partitions.map(|(partition, offset)| partition.unread_before(*offset)).sum();
        if unread > 0 {
            cuts.push((unread, cut));
        }
    }
    for partition in topics.iter_mut().flat_map(|topic| &mut topic.partitions) {
        partition.cut = i64::MAX;
    }
    // Where several forwarders share a topic, the nearest cut holds, so that one can always be reached.
    cuts.sort_by_key(|(unread, _)| -unread);
    for (place, offsets) in cuts.iter().flat_map(|(_, cut)| cut) {
        for (partition, offset) in topics[*place].partitions.iter_mut().zip(offsets) {
            partition.cut = *offset;
        }
    }
    !cuts.is_empty()
}
