"""Word lists. They settle what grammar cannot: "moved to Lyon" is a home, "moved to Linux" is not."""

from afterword_extractors.language.patterns import phrases

PLACES = phrases("""
    argentina australia austria belgium brazil canada chile china colombia denmark egypt england estonia
    finland france germany ghana greece hungary iceland india indonesia ireland israel italy japan kenya
    korea malaysia mexico morocco netherlands new_zealand nigeria norway pakistan peru philippines poland
    portugal romania russia scotland singapore south_africa spain sweden switzerland taiwan thailand turkey
    uk ukraine usa vietnam wales arizona california colorado florida georgia illinois michigan ohio oregon
    texas virginia ontario amsterdam athens atlanta auckland austin bangalore bangkok barcelona beijing
    berlin bogota boston bristol brooklyn brussels budapest buenos_aires cairo cape_town chicago copenhagen
    dallas delhi denver dubai dublin edinburgh frankfurt geneva glasgow hamburg helsinki hong_kong houston
    istanbul jakarta krakow kyiv kyoto lagos leeds lisbon london los_angeles lyon madrid manchester manila
    melbourne miami milan montreal moscow mumbai munich nairobi nashville new_york nyc osaka oslo ottawa
    paris philadelphia portland porto prague riga rome rotterdam san_diego san_francisco santiago seattle
    seoul shanghai stockholm sydney taipei tallinn tokyo toronto valencia vancouver vienna warsaw washington
    wellington zurich
""")

TOOLS = phrases("""
    android angular arch aws azure chrome cloudflare debian discord django docker emacs excel fedora figma
    firefox gcp git github gitlab gmail go hetzner ios iphone java jira kafka kotlin kubernetes linux mac
    macos mongodb mysql neovim notion obsidian outlook postgres postgresql python react redis rust slack
    spotify sqlite svelte swift teams typescript ubuntu vim vs_code vscode vue windows wordpress
""")

OCCUPATIONS = phrases("""
    accountant actuary administrator adviser advisor analyst architect assistant attorney auditor baker
    banker barber barista bartender biologist bookkeeper builder butcher carpenter cashier ceo cfo chef
    chemist cleaner clerk consultant contractor coordinator copywriter counsellor counselor cto dentist
    designer dev developer dietitian director doctor driver economist editor electrician engineer executive
    farmer firefighter florist geologist hairdresser illustrator instructor interpreter journalist lawyer
    lecturer librarian manager marketer mechanic midwife nurse officer optician paralegal paramedic
    pharmacist physician physicist physiotherapist pilot plumber postdoc professor programmer psychiatrist
    psychologist realtor receptionist recruiter researcher salesperson scientist secretary solicitor
    specialist statistician surgeon teacher technician therapist translator vet veterinarian waiter waitress
    welder worker
""")

RELATIONS = phrases("""
    aunt boss boyfriend brother child children colleague cousin coworker dad daughter ex family father
    fiance fiancee friend friends girlfriend grandfather grandma grandmother grandpa grandparents husband
    kid kids manager mom mother mum neighbor neighbour nephew niece parents partner roommate sister son
    uncle wife
""")
