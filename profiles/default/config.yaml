nolock: true
